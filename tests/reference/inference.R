# Degrees of freedom, covariances and rules from mgcv and MASS; least squares from lm and glm.
compute_mgcv_case <- function(dataset_name, formula, weights = FALSE, unpenalized_indices = integer(),
    family = "gaussian") {
  data <- datasets_by_name[[dataset_name]]
  frame <- model.frame(as.formula(formula), data)
  x <- model.matrix(terms(frame), frame)[, -1]
  y <- model.response(frame)
  w <- if (weights) data$w else rep(1, length(y))
  penalty_factor <- replace(rep(1, ncol(x)), unpenalized_indices, 0)
  penalty_matrix <- diag(penalty_factor * diag(cov.wt(x, w, method = "ML")$cov))
  fit_gam <- function(penalty, method = "GCV.Cp") gam(
    y ~ x, weights = w, family = family, method = method,
    paraPen = list(x = list(penalty_matrix, sp = penalty)),
    control = gam.control(epsilon = 1e-13, newton = list(conv.tol = 1e-12), mgcv.tol = 1e-14)
  )
  fixed_penalty_fit <- fit_gam(7)
  list(
    set = dataset_name, formula = formula, weights = weights, penalty_factor = penalty_factor, family = family,
    coef = unname(coef(fixed_penalty_fit)), df = sum(fixed_penalty_fit$edf) - 1,
    bayes = unname(fixed_penalty_fit$Vp), sampling = unname(fixed_penalty_fit$Ve),
    leverage = fixed_penalty_fit$hat,
    gcv = if (family == "gaussian") unname(fit_gam(-1)$sp),
    reml = if (family == "gaussian") unname(fit_gam(-1, "REML")$sp)
  )
}
right_side <- "~ x1 + x2 + x3 + x4 + x5 + g"
write_reference(list(
  hitters = compute_mgcv_case("hitters", "Salary ~ ."),
  plain = compute_mgcv_case("tall", paste("y", right_side)),
  weights = compute_mgcv_case("tall", paste("y", right_side), weights = TRUE),
  free = compute_mgcv_case("tall", paste("y", right_side), weights = TRUE, unpenalized_indices = c(1, 6, 7)),
  poisson = compute_mgcv_case("tall", paste("count", right_side), unpenalized_indices = 1, family = "poisson"),
  binomial = compute_mgcv_case("tall", paste("I(good > 3)", right_side), family = "binomial")
), "mgcv.json")

compute_lm_ridge_case <- function(dataset_name, formula) {
  fit <- lm.ridge(as.formula(formula), datasets_by_name[[dataset_name]], lambda = c(100, 1, 0.01, 0))
  list(formula = formula, lambdas = fit$lambda, coef = unname(t(coef(fit))), hkb = fit$kHKB, lw = fit$kLW)
}
write_reference(list(hitters = compute_lm_ridge_case("hitters", "Salary ~ ."),
    longley = compute_lm_ridge_case("longley", "Employed ~ .")), "mass.json")

compute_lm_case <- function(formula, weights = FALSE) {
  data <- datasets_by_name$tall
  data$w <- if (weights) replace(data$w, 3, 0) else 1
  fit <- lm(as.formula(formula), data, weights = w)
  predict_interval <- function(interval) unname(predict(fit, data[1:4, ], interval = interval,
      level = 0.9, weights = 1))
  list(
    formula = formula, weights = data$w, table = unname(coef(summary(fit))), conf_int = unname(confint(fit)),
    confidence = predict_interval("confidence"), prediction = predict_interval("prediction"),
    sigma = summary(fit)$sigma,
    r_squared = summary(fit)$r.squared, aic = AIC(fit), bic = BIC(fit), hat = unname(head(hatvalues(fit), 2))
  )
}
write_reference(list(
  plain = compute_lm_case(paste("y", right_side)),
  weights = compute_lm_case(paste("y", right_side), weights = TRUE),
  origin = compute_lm_case(paste("y", right_side, "- 1"))
), "lm.json")
