# read_problem returns a function that runs cv.glmnet on a problem directory written by peers.py.
suppressMessages({library(glmnet); library(Matrix)})

read_problem <- function(directory, family) {
  read_doubles <- function(name) readBin(file.path(directory, name), "double", file.size(file.path(directory, name)) / 8)
  has_file <- function(name) file.exists(file.path(directory, name))

  y <- read_doubles("y")
  if (family == "cox") y <- survival::Surv(head(y, length(y) / 2), tail(y, length(y) / 2))
  x <- if (has_file("dense")) {
    matrix(read_doubles("dense"), nrow = NROW(y))
  } else {
    column_pointers <- read_doubles("indptr")
    sparseMatrix(i = read_doubles("indices"), p = column_pointers, x = read_doubles("data"), index1 = FALSE,
                 dims = c(NROW(y), length(column_pointers) - 1))
  }
  lower <- if (has_file("lower_limits")) read_doubles("lower_limits") else -Inf
  penalty_factor <- if (has_file("penalty_factor")) read_doubles("penalty_factor") else rep(1, ncol(x))
  fold_ids <- rep(1:10, length.out = NROW(y))
  function() cv.glmnet(x, y, family = family, alpha = 0, foldid = fold_ids, lower.limits = lower, penalty.factor = penalty_factor)
}
