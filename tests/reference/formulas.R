# model.matrix for generated and handwritten formulas, on the training rows and on new rows.
# Each column is stored as its dot products with sin(row) and cos(row), a checksum of values and order.
simulate_rows <- function(row_count, x_sd) data.frame(
  y = round(runif(row_count, 1, 9), 2), x = round(rnorm(row_count, sd = x_sd), 2),
  z = round(runif(row_count, 0.5, 4), 2),
  i = sample(1:6, row_count, TRUE), m = replace(round(rnorm(row_count), 2), c(2, 7), NA),
  a = sample(c("b", "A", "a", "B"), row_count, TRUE), b = sample(c("north", "South", "é"), row_count, TRUE),
  l = runif(row_count) < 0.5, o = sample(c("low", "mid", "high"), row_count, TRUE),
  dot.name = round(runif(row_count), 2), `odd name` = round(rnorm(row_count), 2), check.names = FALSE
)
convert_ordered_column <- function(frame) replace(frame, "o", list(ordered(frame$o, c("low", "mid", "high"))))
train <- convert_ordered_column(round_trip_csv(simulate_rows(70, 1), "train.csv"))
new_data <- convert_ordered_column(round_trip_csv(simulate_rows(9, 3), "new.csv"))

atoms <- c("x", "z", "i", "m", "a", "b", "l", "o", "a", "b", "log(z)", "I(x^2)", "factor(i)", "poly(z, 2)",
           "scale(m)", "I(x > 0)", "`odd name`", "ns(x, df = 2)")
generate_expression <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) return(sample(atoms, 1))
  operator <- sample(c("+", "-", ":", "*", "/", "%in%", "^"), 1, prob = c(5, 1, 3, 3, 1, 1, 1))
  if (operator == "^") return(sprintf("(%s + %s)^%d", generate_expression(depth - 1),
      generate_expression(depth - 1), sample(2:3, 1)))
  sprintf(sample(c("%s %s %s", "(%s %s %s)"), 1), generate_expression(depth - 1), operator,
      generate_expression(depth - 1))
}

compute_checksums <- function(x) {
  x[!complete.cases(x), ] <- 0
  unname(rbind(sin(seq_len(nrow(x))), cos(seq_len(nrow(x)))) %*% x)
}
compute_design_case <- function(formula) {
  frame <- model.frame(as.formula(formula), train, drop.unused.levels = TRUE)
  model_terms <- terms(frame)
  x <- model.matrix(model_terms, frame)
  predictor_mask <- colnames(x) != "(Intercept)"
  new_frame <- model.frame(delete.response(model_terms), new_data, na.action = na.pass,
      xlev = .getXlevels(model_terms, frame))
  list(
    formula = formula, names = I(colnames(x)[predictor_mask]), intercept = !all(predictor_mask), rows = nrow(x),
    train = compute_checksums(x[, predictor_mask, drop = FALSE]),
    new = compute_checksums(model.matrix(delete.response(model_terms), new_frame)[, predictor_mask,
        drop = FALSE]),
    y = sum(model.response(frame) * sin(seq_len(nrow(x)))),
    uses_m = "m" %in% all.vars(reformulate(c("1", attr(model_terms, "term.labels"))))
  )
}

generated_cases <- list()
while (length(generated_cases) < 400) {
  formula <- paste0("y ~ ", sample(c("", "0 + "), 1, prob = c(6, 1)), generate_expression(sample(1:3, 1)),
                    sample(c("", " - 1"), 1, prob = c(6, 1)))
  design_case <- tryCatch(compute_design_case(formula), error = function(e) NULL)
  # R also drops rows for a variable that was subtracted again; that difference has its own test.
  loses_rows <- !is.null(design_case) && design_case$rows < nrow(train) && !design_case$uses_m
  if (length(design_case$names) %in% 1:80 && !loses_rows) generated_cases[[paste0("g",
      length(generated_cases) + 1)]] <- design_case
}
handwritten_cases <- suppressWarnings(lapply(readLines("typed.txt"), compute_design_case))
write_reference(c(generated_cases, setNames(handwritten_cases,
    paste0("t", seq_along(handwritten_cases)))), "formulas.json")
