# model.matrix for contrasts, matrices and the further functions, stored as in formulas.R; and
# the values of round, seq and contr.poly.
add_extra_columns <- function(frame) {
  frame$a <- factor(frame$a, levels(factor(train$a)))
  frame$b <- factor(frame$b, levels(factor(train$b)))
  frame$gappy <- ifelse(is.na(frame$m), NA, as.character(frame$b))
  frame$day <- format(as.Date("2024-02-26") + frame$i)
  frame$G <- unname(cbind(frame$dot.name, frame$z, frame$i))
  frame$H <- cbind(u = frame$x, `v w` = frame$z^2)
  frame$K <- matrix(frame$z)
  frame
}
compute_extended_case <- function(formula) {
  frame <- model.frame(as.formula(formula), add_extra_columns(train), drop.unused.levels = TRUE)
  model_terms <- delete.response(terms(frame))
  x <- model.matrix(model_terms, frame)
  new_frame <- model.frame(model_terms, add_extra_columns(new_data), na.action = na.pass,
      xlev = .getXlevels(model_terms, frame))
  predictor_mask <- colnames(x) != "(Intercept)"
  list(
    formula = formula, names = I(colnames(x)[predictor_mask]), intercept = !all(predictor_mask), rows = nrow(x),
    train = compute_checksums(x[, predictor_mask, drop = FALSE]),
    new = compute_checksums(model.matrix(model_terms, new_frame, attr(x, "contrasts"))[, predictor_mask,
        drop = FALSE])
  )
}
contrasts <- c("contr.sum", "contr.helmert", "contr.poly", "contr.SAS", "contr.treatment")
right_sides <- c(
  sprintf("C(a, %s)", contrasts), sprintf("C(o, %s) * x", contrasts),
  sprintf("C(a, %s) * C(b, %s)", contrasts, rev(contrasts)), sprintf("x:C(b, %s) + z", contrasts),
  sprintf("0 + C(a, %s) + C(b, %s)", contrasts, contrasts),
  "C(a, sum) + C(b, helmert)", "C(a, treatment)", "C(a, SAS)", "C(a, poly)", "C(l, contr.sum)",
  "C(a, contr = contr.sum)", 'C(a, "contr.helmert")', "C(a, base = 3)", "C(o)", "C(a, contr.sum) / b",
  "C(a, contr.treatment, base = 2) * b", "C(a, contr.treatment(4, base = 2))", "C(a, contr.sum(4))",
  "C(b, contr.SAS(3))", "C(factor(i), contr.helmert)", "C(cut(z, c(0, 1, 2, 5)), contr.sum)",
  "round(x) + round(z, 1) + round(100 * z, digits = -1)", "floor(x) + ceiling(x) + sign(x)",
  "factor(round(z))", "as.integer(3 * x) + as.integer(o) + as.integer(l)", "as.character(i)",
  "as.character(l) * x", "as.numeric(as.character(factor(i)))", "as.character(o)",
  "ns(x, knots = quantile(x, c(0.25, 0.75)))", "ns(z, knots = median(z))",
  "bs(z, knots = seq(1, 3, by = 0.5), Boundary.knots = c(min(z) - 1, max(z) + 1))",
  "cut(z, seq(0, 4))", "cut(z, seq(0, 4, length.out = 3))", "I(i %in% seq(2, 6, 2))",
  "interaction(a, b)", "interaction(b, l) + x", 'interaction(o, l, sep = "_")', "x:interaction(l, o)",
  "interaction(l, b, lex.order = TRUE)", "interaction(i > 3, b, l, drop = TRUE)", "interaction(gappy, l)",
  "addNA(gappy)", "addNA(gappy) * x", "addNA(b)", "addNA(m > 0)", "C(addNA(gappy), contr.sum)",
  "as.numeric(as.Date(day))", "factor(as.Date(day))", 'I(as.Date(day) > "2024-02-29")',
  'as.numeric(as.Date(day, format = "%Y-%m-%d") - as.Date("2024-01-01"))',
  "G", "H", "K", "x + G + b", "G + H", "G * l", "b:G", "G:H", "log1p(G) + sqrt(K)", "I(2 * H)", "0 + G:m"
)
cases <- suppressWarnings(lapply(paste("y ~", right_sides), compute_extended_case))
write_reference(setNames(cases, paste0("v", seq_along(cases))), "vocabulary.json")

thousandths <- (-1300:1300) * 5 / 1000
sequences <- c(
  "seq(4)", "seq(2, 5)", "seq(5, 2)", "seq(0, 0.3, 0.1)", "seq(1, 0, by = -0.3)", "seq(0.5, 3)",
  "seq(from = 1, to = 2, length.out = 4)", "seq(2, by = 3, length.out = 3)", "seq(to = 9, by = 2, length = 3)",
  "seq(length.out = 3)", "seq(to = 3)", "seq(2, 2)"
)
write_reference(list(
  round = lapply(0:2, function(digits) round(round(thousandths, digits) * 10^digits)),
  seq = sapply(sequences, function(text) I(eval(parse(text = text))), simplify = FALSE),
  poly = unname(contr.poly(22))
), "functions.json")

# Dates parsed by a format, dates cut into intervals, and rows on either side of a summary.
texts_and_formats <- matrix(ncol = 2, byrow = TRUE, c(
  "2020-01-05 10:30", "%F", " 2020-01-05", "%Y-%m-%d", "2020- 1- 5", "%F", "2020-01-051", "%F",
  "5 Jan 2020", "%e %h %Y", "5 January 2020", "%d %b %Y", "5 jan 2020", "%d %B %Y",
  "5Jan2020", "%d %b %Y", "05JAN2020:10:00:00", "%d%b%Y", "20200105123", "%Y%m%d",
  "2020-01-05 10:30:00", "%F %T", "2020-01-05 10:30", "%F %R", "2020-01-05 10:30", "%F %T",
  "2020-01-05 10:30:01.25", "%F %H:%M:%OS", "2020-01-05  1:00 PM", "%F %l:%M %p",
  "2020-01-05T23:30:00-0500", "%FT%T%z", "2020 060", "%Y %j", "2020 10 3", "%Y %U %u",
  "Sunday Jan 5 2020", "%a %b %d %Y", "1/5/69 noon", "%m/%d/%y", "5% (1) 2020", "%d%% (%m) %Y",
  "2020-01-35", "%F", "2020-02-30", "%F", "2020-01-00", "%F", "2020131", "%Y%m%d"
))
day <- as.Date("2020-01-01") + 0:120
month_starts <- 'as.Date(c("2020-01-01", "2020-02-01", "2020-03-01", "2020-04-30"))'
date_cuts <- sprintf("cut(day, %s)", c(
  paste0(month_starts, c("", ", right = TRUE", ", include.lowest = TRUE")),
  "3", "7", '"week"', '"month"', '"quarters"'
))
tenths <- (0:100) / 10
probabilities <- (1:99) / 100
write_reference(list(
  parsed = data.frame(
    text = texts_and_formats[, 1], format = texts_and_formats[, 2],
    days = as.numeric(as.Date(texts_and_formats[, 1], format = texts_and_formats[, 2]))
  ),
  cuts = sapply(date_cuts, function(text) as.character(eval(parse(text = text))), simplify = FALSE),
  above_quantile = sapply(probabilities, function(probability) sum(tenths > quantile(tenths, probability))),
  below_quantile = sapply(probabilities, function(probability) sum(tenths < quantile(tenths, probability)))
), "values.json")
