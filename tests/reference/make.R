# Generates the data and the expected values in this directory: run `Rscript make.R` from it.
# It needs glmnet 5.0, MASS, mgcv, pROC, statmod, survival and jsonlite. The tests need no R.
suppressMessages({library(glmnet); library(MASS); library(mgcv); library(splines); library(jsonlite)})
icuSetCollate(locale = "en_US")

write_reference <- function(entries, file_name) {
  lines <- vapply(entries, toJSON, "", digits = I(14), auto_unbox = TRUE, null = "null", na = "null")
  writeLines(c("{", paste0('"', names(entries), '": ', lines, collapse = ",\n"), "}"), file_name)
}
round_trip_csv <- function(frame, file_name) {
  write.csv(frame, file_name, row.names = FALSE, na = "")
  read.csv(file_name, na.strings = "", check.names = FALSE)
}

set.seed(20270102)
simulate_responses <- function(signal) {
  row_count <- length(signal)
  data.frame(
    y = round(5 + 3 * signal + rnorm(row_count, sd = 2), 3),
    y2 = round(rnorm(row_count) - signal, 3),
    event = ifelse(runif(row_count) < plogis(signal), "yes", "no"),
    count = rpois(row_count, exp(1 + signal / 2)),
    class = c("a", "b", "c")[max.col(outer(signal, c(-1, 0, 1)) + rnorm(3 * row_count))],
    amount = round(rgamma(row_count, 4, 4 / exp(signal / 3)), 3),
    good = rbinom(row_count, 6, plogis(signal)),
    bad = rpois(row_count, 2) + 1,
    w = round(runif(row_count, 0.3, 3), 2),
    exposure = round(runif(row_count, 0.5, 2), 2),
    fold = sample(rep(1:4, length = row_count))
  )
}
simulate_dataset <- function(row_count, column_count, file_name) {
  x <- matrix(rnorm(row_count * column_count), row_count) + rnorm(row_count)
  signal <- drop(scale(x %*% rnorm(column_count)))
  x <- round(sweep(x, 2, runif(column_count, 0.3, 4), "*") + rep(rnorm(column_count), each = row_count), 3)
  colnames(x) <- paste0("x", seq_len(column_count))
  round_trip_csv(data.frame(x, g = sample(c("p", "q", "r"), row_count, TRUE),
      simulate_responses(signal)), file_name)
}
datasets_by_name <- list(
  tall = simulate_dataset(150, 5, "tall.csv"),
  wide = simulate_dataset(48, 60, "wide.csv"),
  hitters = na.omit(read.csv("../../ridgeformula/datasets/Hitters.csv")),
  longley = round_trip_csv(datasets::longley, "longley.csv")
)

for (script in c("glmnet.R", "inference.R", "formulas.R", "vocabulary.R", "answers.R", "cox.R",
    "limits.R")) source(script)
