# Held-out predictions from glmnet's keep = TRUE; terms, tables and measures from lm, glm and pROC.
data <- datasets_by_name$tall
right_side <- "~ x1 + x2 + x3 + g"
x <- model.matrix(as.formula(right_side), data)[, -1]

compute_held_out_case <- function(response, family, offset = FALSE) {
  y <- data[[response]]
  if (is.character(y)) y <- factor(y)
  lambdas <- c(2, 0.05)
  cv <- cv.glmnet(
    x, y, family = family, alpha = 0, lambda = lambdas, foldid = data$fold, keep = TRUE,
    weights = data$w, offset = if (offset) log(data$exposure), control = tight_control
  )
  link <- cv$fit.preval
  if (family == "multinomial") link <- do.call(cbind, lapply(1:3, function(k) link[, k, ]))
  formula <- paste(response, right_side, if (offset) "+ offset(log(exposure))")
  list(formula = formula, family = family, lambdas = lambdas, link = unname(link))
}
write_reference(list(
  gaussian = compute_held_out_case("y", "gaussian"),
  binomial = compute_held_out_case("event", "binomial"),
  poisson = compute_held_out_case("count", "poisson", offset = TRUE),
  multinomial = compute_held_out_case("class", "multinomial")
), "held_out.json")

glm_control <- glm.control(epsilon = 1e-14, maxit = 100)
compute_term_case <- function(formula, family = "gaussian", weights = FALSE) {
  data$w <- if (weights) data$w else 1
  fit <- glm(as.formula(formula), family, data, weights = w, control = glm_control)
  term_contributions <- predict(fit, type = "terms")
  list(
    formula = formula, family = family, weights = data$w, labels = colnames(term_contributions),
    parts = unname(term_contributions[1:12, ]), constant = attr(term_contributions, "constant"),
    sd = unname(sqrt(diag(cov.wt(term_contributions, data$w, method = "ML")$cov)))
  )
}
write_reference(list(
  splines = compute_term_case("y ~ ns(x1, 3) + x2 * g + poly(x3, 2)"),
  weights = compute_term_case("y ~ x1 + g + x2:x3", weights = TRUE),
  origin = compute_term_case("y ~ x1 + g - 1"),
  poisson = compute_term_case("count ~ x1 + g + offset(log(exposure))", "poisson")
), "terms.json")

train <- data[1:100, ]
test <- data[101:150, ]
fit <- glm(factor(event) ~ x1 + x5, binomial, train, control = glm_control)
link <- predict(fit, test)
write_reference(list(binomial = list(
  table = unname(coef(summary(fit))), odds = unname(exp(cbind(coef(fit), confint.default(fit)))),
  auc = as.numeric(pROC::auc(test$event, link, direction = "<", quiet = TRUE)),
  calibration_slope = unname(coef(glm(factor(test$event) ~ link, binomial, control = glm_control))[2])
)), "assessment.json")
