# Paths and validation curves with limits on the coefficients, from converged glmnet.
compute_bounded_case <- function(dataset_name, response, family, lower, upper, use_penalty_factor = FALSE) {
  data <- datasets_by_name[[dataset_name]]
  formula <- paste(response, "~", paste(c(grep("^x", names(data), value = TRUE), "g"), collapse = " + "))
  x <- model.matrix(as.formula(formula), data)[, -1]
  y <- if (response == "event") factor(data$event) else data[[response]]
  lower <- rep(lower, length = ncol(x))
  upper <- rep(upper, length = ncol(x))
  penalty_factor <- if (use_penalty_factor) c(0, 0.5, 2, rep(1, ncol(x) - 3)) else rep(1, ncol(x))
  glmnet_args <- list(
    x = x, y = y, alpha = 0, weights = data$w, penalty.factor = penalty_factor,
    lower.limits = lower, upper.limits = upper,
    family = if (grepl("(", family, fixed = TRUE)) eval(str2lang(family)) else family,
    control = list(thresh = 1e-24, maxit = 1e9, fdev = 0, devmax = 1)
  )
  lambda_grid <- do.call(glmnet, c(glmnet_args, nlambda = 6))$lambda
  cv <- do.call(cv.glmnet, c(glmnet_args, list(lambda = lambda_grid, foldid = data$fold)))
  list(
    set = dataset_name, formula = formula, family = family, penalty_factor = penalty_factor,
    lambdas = lambda_grid,
    lower = pmax(lower, -1e300), upper = pmin(upper, 1e300),
    coef = unname(as.matrix(coef(cv$glmnet.fit))), cvm = cv$cvm, cvsd = cv$cvsd
  )
}
glmnet.control(epsnr = 1e-15, mxitnr = 500)
models <- list(c("y", "gaussian"), c("event", "binomial"), c("count", "poisson"), c("amount", "Gamma('log')"))
cases <- list()
for (model in models) for (dataset_name in c("tall", "wide")) {
  name <- paste(model[1], dataset_name, sep = "-")
  cases[[paste0(name, "-signs")]] <- compute_bounded_case(dataset_name, model[1], model[2],
      c(0, 0, -Inf), c(Inf, Inf, 0))
  cases[[paste0(name, "-ranges")]] <- compute_bounded_case(dataset_name, model[1], model[2],
      c(-0.01, -Inf), c(0.03, 0.005, Inf))
}
cases$"y-tall-unpenalised" <- compute_bounded_case("tall", "y", "gaussian", -0.05, 0.05,
    use_penalty_factor = TRUE)
write_reference(cases, "limits.json")
