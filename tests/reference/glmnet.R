# Paths and validation curves from glmnet, at its tightest convergence tolerance.
tight_control <- list(thresh = 1e-24, maxit = 1e9, fdev = 0, devmax = 1)
glmnet.control(epsnr = 1e-15, mxitnr = 500)

compute_path_case <- function(dataset_name, response, family = "gaussian", weights = FALSE, standardize = TRUE,
                     intercept = TRUE, use_penalty_factor = FALSE, offset = FALSE, measures = "deviance",
                     nlambda = 8, fold_ids = NULL) {
  data <- datasets_by_name[[dataset_name]]
  right_side <- if (dataset_name == "hitters") "." else paste(c(grep("^x", names(data), value = TRUE),
      "g"), collapse = " + ")
  formula <- paste(response, "~", right_side, if (!intercept) "- 1", if (offset) "+ offset(log(exposure))")
  frame <- model.frame(as.formula(formula), data)
  x <- model.matrix(terms(frame), frame)
  x <- x[, colnames(x) != "(Intercept)"]
  y <- model.response(frame)
  if (is.character(y)) y <- factor(y)
  if (identical(family, "binomial") && is.matrix(y)) y <- y[, 2:1]
  penalty_factor <- if (use_penalty_factor) c(0, 0.5, 2, rep(1, ncol(x) - 3)) else rep(1, ncol(x))
  if (is.null(fold_ids)) fold_ids <- data$fold
  if (is.null(fold_ids)) fold_ids <- rep(1:5, length = nrow(x))
  is_builtin_family <- family %in% c("gaussian", "binomial", "poisson", "multinomial", "mgaussian")
  glmnet_args <- list(
    x = x, y = y, alpha = 0, standardize = standardize, intercept = intercept, control = tight_control,
    family = if (is_builtin_family) family else eval(str2lang(family)), penalty.factor = penalty_factor,
    weights = if (weights) data$w, offset = model.offset(frame)
  )
  lambda_grid <- do.call(glmnet, c(glmnet_args, nlambda = nlambda))$lambda
  fit <- do.call(glmnet, c(glmnet_args, list(lambda = lambda_grid)))
  beta <- coef(fit)
  if (!is.list(beta)) beta <- list(beta)
  curves <- lapply(setNames(measures, measures), function(measure) {
    cv <- do.call(cv.glmnet, c(glmnet_args, list(lambda = lambda_grid, foldid = fold_ids,
        type.measure = measure)))
    list(cvm = cv$cvm, cvsd = cv$cvsd, min = cv$lambda.min, se = cv$lambda.1se)
  })
  list(
    set = dataset_name, formula = formula, family = family, weights = weights, standardize = standardize,
    penalty_factor = if (use_penalty_factor) penalty_factor, foldid = fold_ids, lambdas = lambda_grid,
    curves = curves,
    coef = unname(do.call(cbind, lapply(beta, function(b) as.matrix(b)[if (intercept) TRUE else -1, ]))),
    dev_ratio = fit$dev.ratio, null_deviance = fit$nulldev
  )
}

variants <- list(
  plain = list(), weights = list(weights = TRUE), raw = list(standardize = FALSE),
  origin = list(intercept = FALSE), factors = list(use_penalty_factor = TRUE), offset = list(offset = TRUE),
  all = list(weights = TRUE, standardize = FALSE, intercept = FALSE, use_penalty_factor = TRUE, offset = TRUE)
)
families <- list(
  gaussian = list("y", "gaussian", c("mse", "mae"), names(variants)),
  binomial = list("event", "binomial", c("deviance", "mse", "mae", "class", "auc"), names(variants)),
  trials = list("cbind(good, bad)", "binomial", c("deviance", "mse", "class"), c("plain", "weights")),
  poisson = list("count", "poisson", c("deviance", "mse", "mae"), names(variants)),
  multinomial = list("class", "multinomial", c("deviance", "mse", "mae", "class"),
      c("plain", "weights", "raw")),
  several = list("cbind(y, y2)", "mgaussian", c("mse", "mae"), c("plain", "weights", "raw", "factors")),
  gamma = list("amount", "Gamma('log')", c("deviance", "mse"), c("plain", "weights", "offset", "factors")),
  probit = list("event", "binomial('probit')", c("deviance", "mse"), "plain"),
  negbin = list("count", "negative.binomial(2)", "deviance", "plain"),
  tweedie = list("count", "statmod::tweedie(1.5, 0)", "deviance", "plain")
)

cases <- list(hitters = compute_path_case("hitters", "Salary", measures = c("mse", "mae"), nlambda = 100))
for (name in names(families)) for (variant in families[[name]][[4]]) for (dataset_name in c("tall", "wide")) {
  common_args <- list(dataset_name, families[[name]][[1]], families[[name]][[2]],
      measures = families[[name]][[3]])
  cases[[paste(name, dataset_name, variant, sep = "-")]] <- do.call(compute_path_case,
      c(common_args, variants[[variant]]))
}
cases$"gaussian-wide-pairs" <- suppressWarnings(compute_path_case("wide", "y", measures = "mse",
    fold_ids = rep(1:24, 2)))
write_reference(cases, "glmnet.json")

# From 500 columns glmnet changes solver, and with it the grid's treatment of unpenalised terms.
compute_first_lambda <- function(column_count) {
  x <- sin(outer(1:30, 1:column_count)^2)
  glmnet(x, 3 * x[, 1] + cos(1:30), alpha = 0, penalty.factor = c(0, rep(1, column_count - 1)),
      control = tight_control)$lambda[1]
}
write_reference(list("499" = compute_first_lambda(499), "500" = compute_first_lambda(500)), "grids.json")

fold_draws <- list()
for (case in list(c(1, 263, 10), c(42, 17, 3), c(-7, 1024, 5), c(123456789, 70000, 10))) {
  set.seed(case[1])
  draw_fold_ids <- function() sample(rep(seq(case[3]), length = case[2]))
  first_draw <- draw_fold_ids()
  fold_draws[[paste(case, collapse = " ")]] <- list(head = head(first_draw, 17),
      tail = tail(first_draw, 17), again = head(draw_fold_ids(), 17))
}
write_reference(fold_draws, "folds.json")
