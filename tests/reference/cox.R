# Cox regression: fits, errors and survival curves from survival, and grids and curves from glmnet.
library(survival)
set.seed(20270115)

simulate_cohort <- function(row_count, column_count, file_name) {
  x <- matrix(rnorm(row_count * column_count), row_count) + rnorm(row_count)
  signal <- drop(scale(x %*% rnorm(column_count)))
  x <- round(sweep(x, 2, runif(column_count, 0.3, 4), "*") + rep(rnorm(column_count), each = row_count), 3)
  colnames(x) <- paste0("x", seq_len(column_count))
  event_times <- rexp(row_count, exp(signal))
  censoring_times <- rexp(row_count, 0.4)
  time <- round(1 + 100 * pmin(event_times, censoring_times), 2)
  round_trip_csv(data.frame(
    x, g = sample(c("p", "q", "r"), row_count, TRUE), site = sample(c("a", "b", "c"), row_count, TRUE),
    time = time, month = ceiling(time / 30), entry = floor(time / 30 * runif(row_count) * rbinom(row_count, 1, 0.6)),
    status = as.integer(event_times < censoring_times), w = round(runif(row_count, 0.3, 3), 2),
    shift = round(rnorm(row_count, sd = 0.3), 2), fold = sample(rep(1:4, length = row_count))
  ), file_name)
}
cohorts <- list(cohort = simulate_cohort(160, 4, "cohort.csv"), genes = simulate_cohort(48, 60, "genes.csv"))

# coxph's ridge() fails on weighted start-stop rows. This solves the same equations, with coxph's
# martingale residuals for the score, and their numerical derivative for the information.
fit_by_newton <- function(y, z, ridge, w, site, shift, ties) {
  z <- scale(z, scale = FALSE)
  fit_at_coefficients <- function(b) coxph(y ~ offset(drop(z %*% b) + shift) + strata(site),
      weights = w, ties = ties,
                          robust = FALSE)
  compute_score <- function(b) drop(crossprod(z, w * residuals(fit_at_coefficients(b))))
  b <- rep(0, ncol(z))
  for (step in 1:8) {
    information <- apply(diag(1e-4, ncol(z)), 2,
        function(h) (compute_score(b - h) - compute_score(b + h)) / 2e-4)
    variance <- unname(solve(information + diag(ridge)))
    b <- b + drop(variance %*% (compute_score(b) - ridge * b))
  }
  list(coefficients = b, loglik = c(NA, fit_at_coefficients(b)$loglik), var = variance,
       var2 = variance %*% information %*% variance)
}

compute_cox_case <- function(dataset_name, response, strata = FALSE, weights = FALSE, offset = FALSE,
    use_penalty_factor = FALSE) {
  data <- cohorts[[dataset_name]]
  right_side <- paste(c(grep("^x", names(data), value = TRUE), "g"), collapse = " + ")
  extra_terms <- paste(if (strata) "+ strata(site)", if (offset) "+ offset(shift)")
  x <- model.matrix(as.formula(paste("~", right_side)), data)[, -1]
  y <- eval(str2lang(response), data)
  data$weight <- w <- if (weights) data$w else rep(1, nrow(x))
  penalty_factor <- if (use_penalty_factor) c(0, 0.5, 2, rep(1, ncol(x) - 3)) else rep(1, ncol(x))
  center <- colSums(w * x) / sum(w)
  sd <- sqrt(colSums(w * sweep(x, 2, center)^2) / sum(w))
  control <- coxph.control(eps = 1e-13, toler.chol = 1e-15, iter.max = 200)
  lambda <- 0.3
  times <- unname(quantile(y[, ncol(y) - 1], c(0.1, 0.4, 0.7, 1), type = 1))

  fit_with_survival <- function(ties) {
    # Each penalty factor is absorbed into the column's scale. An unpenalised x1 is outside ridge().
    scale <- sd * sqrt(ifelse(penalty_factor > 0, penalty_factor, 1))
    z <- sweep(x, 2, scale, "/")
    data$z <- z[, penalty_factor > 0]
    data$free <- z[, 1]
    total_penalty <- lambda * sum(w) / mean(penalty_factor)
    terms <- paste(if (use_penalty_factor) "free +", "ridge(z, theta = total_penalty, scale = FALSE)",
        extra_terms)
    fit <- if (weights && ncol(y) == 3) {
      fit_by_newton(y, z, total_penalty * (penalty_factor > 0), w, data$site, data$shift, ties)
    } else {
      coxph(as.formula(paste(response, "~", terms)), data, weights = weight, ties = ties,
            control = control, robust = FALSE)
    }
    beta <- unname(coef(fit) / scale)
    unpenalized_formula <- as.formula(paste(response, "~", right_side, extra_terms))
    fixed_coef_fit <- coxph(unpenalized_formula, data, weights = weight, ties = ties, init = beta, iter.max = 0,
                  robust = FALSE, model = TRUE)
    expected <- list(coef = beta, loglik = fit$loglik[2], bayes = sqrt(diag(fit$var)) / unname(scale),
                  df = sum(diag(fit$var2 %*% solve(fit$var))))
    if (dataset_name == "genes") return(expected)
    predict_survival <- function(i) summary(survfit(fixed_coef_fit, data[i, ]), times = times,
        extend = TRUE)$surv
    unpenalized_fit <- coxph(unpenalized_formula, data, weights = weight, ties = ties,
        control = control, robust = FALSE)
    robust_fit <- coxph(unpenalized_formula, data, weights = weight, ties = ties, control = control,
        robust = TRUE,
                    id = seq_len(nrow(data)))
    kaplan_meier_fit <- survfit(y ~ 1, weights = w / mean(w), robust = FALSE)
    c(expected, list(
      kaplan_meier = summary(kaplan_meier_fit)[c("time", "surv", "std.err")],
      survival = t(sapply(1:5, predict_survival)),
      concordance = unname(fixed_coef_fit$concordance["concordance"]),
      martingale = unname(residuals(fixed_coef_fit))[1:20],
      deviance_residuals = unname(residuals(fixed_coef_fit, "deviance"))[1:20],
      unpenalized = unname(coef(unpenalized_fit)), errors = unname(sqrt(diag(vcov(unpenalized_fit)))),
      robust_errors = unname(sqrt(diag(vcov(robust_fit)))), aic = AIC(unpenalized_fit),
      bic = BIC(unpenalized_fit)
    ))
  }

  glmnet_args <- list(
    x = x, y = if (strata) stratifySurv(y, data$site) else y, family = "cox", alpha = 0,
    weights = w, offset = if (offset) data$shift, penalty.factor = penalty_factor, cox.ties = "breslow",
    control = list(thresh = 1e-24, maxit = 1e9, fdev = 0, devmax = 1)
  )
  lambda_grid <- do.call(glmnet, c(glmnet_args, nlambda = 6))$lambda
  path <- do.call(glmnet, c(glmnet_args, list(lambda = lambda_grid)))
  cross_validate <- function(measure) {
    cv <- do.call(cv.glmnet, c(glmnet_args, list(lambda = lambda_grid, foldid = data$fold,
                                             type.measure = measure, keep = TRUE)))
    if (measure == "C" && (strata || offset)) cv[c("cvm", "cvsd")] <- compute_cv_concordance(cv$fit.preval)
    list(cvm = cv$cvm, cvsd = cv$cvsd, held_out = unname(cv$fit.preval[1:10, length(lambda_grid)]))
  }
  # cv.glmnet's C leaves out the strata and the offset, where that of a coxph fit has both.
  compute_cv_concordance <- function(held_out) {
    site <- if (strata) data$site else rep("all", nrow(x))
    compute_fold_concordance <- function(row_indices) apply(held_out[row_indices, ] + offset * data$shift[row_indices], 2, function(eta) {
      concordance(y[row_indices] ~ eta + strata(site[row_indices]), weights = w[row_indices],
          reverse = TRUE)$concordance
    })
    concordances <- unname(sapply(split(seq_len(nrow(x)), data$fold), compute_fold_concordance))
    weight_fractions <- tapply(w, data$fold, sum) / sum(w)
    cvm <- drop(concordances %*% weight_fractions)
    list(cvm, sqrt(drop((concordances - cvm)^2 %*% weight_fractions) / 3))
  }
  list(
    set = dataset_name, formula = paste(response, "~", right_side, extra_terms), weights = if (weights) "w",
    penalty_factor = penalty_factor, lambda = lambda, times = times,
    efron = fit_with_survival("efron"), breslow = fit_with_survival("breslow"),
    glmnet = list(grid = lambda_grid, coef = unname(as.matrix(coef(path))), explained = path$dev.ratio,
                  deviance = cross_validate("deviance"), C = cross_validate("C"))
  )
}

write_reference(list(
  plain = compute_cox_case("cohort", "Surv(time, status)"),
  ties = compute_cox_case("cohort", "Surv(month, status)"),
  weights = compute_cox_case("cohort", "Surv(month, status)", weights = TRUE),
  strata = compute_cox_case("cohort", "Surv(month, status)", strata = TRUE),
  start_stop = compute_cox_case("cohort", "Surv(entry, month, status)"),
  offset = compute_cox_case("cohort", "Surv(month, status)", offset = TRUE),
  factors = compute_cox_case("cohort", "Surv(month, status)", use_penalty_factor = TRUE),
  everything = compute_cox_case("cohort", "Surv(entry, month, status)", TRUE, TRUE, TRUE, TRUE),
  wide = compute_cox_case("genes", "Surv(time, status)"),
  wide_everything = compute_cox_case("genes", "Surv(entry, month, status)", TRUE, TRUE, TRUE, TRUE)
), "cox.json")

# Relative risks, with a calendar year, a column of -1, 0 and 1, and one of 0 and 2.
cohort <- transform(cohorts$cohort, year = 2016 + round(x1), sign = sign(round(x2)),
                    dose = 2 * (x3 > 0))
compute_risks <- function(right_side, weights = NULL) {
  formula <- paste("Surv(time, status) ~", right_side)
  cohort$weight <- if (is.null(weights)) 1 else cohort[[weights]]
  fit <- coxph(as.formula(formula), cohort, weights = weight, robust = FALSE, model = TRUE,
               control = coxph.control(eps = 1e-11))
  link <- predict(fit, cohort[1:8, ], type = "lp", reference = "sample", se.fit = TRUE)
  list(formula = formula, weights = weights, std_errors = unname(link$se.fit),
       risks = unname(predict(fit, cohort[1:8, ], type = "risk", reference = "sample")))
}
write_reference(list(
  year = compute_risks("year + x4"),
  indicators = compute_risks("year + g + sign + dose"),
  interaction = compute_risks("year + g * x4"),
  weights = compute_risks("year + g", "w"),
  offset = compute_risks("year + g + offset(shift + 2)", "w"),
  strata = compute_risks("year + g + strata(site)")
), "cox_risks.json")

# Near ties: each row's stop is moved by 0, 1 or 2 steps, within or beyond coxph's tolerance.
fit_near_ties <- function(response, unit, step) {
  data <- transform(cohort, start = entry * unit, stop = month * unit + fold %% 3 * step)
  formula <- paste(response, "~ x1 + x2")
  fit <- coxph(as.formula(formula), data, model = TRUE, control = coxph.control(eps = 1e-11))
  list(formula = formula, unit = unit, step = step, coef = unname(coef(fit)),
       concordance = unname(fit$concordance["concordance"]),
       survival = summary(survfit(fit, data[1, ]), times = (1:3 + 0.5) * unit)$surv)
}
write_reference(list(
  within_relative = fit_near_ties("Surv(stop, status)", 1000, 5e-5),
  beyond_relative = fit_near_ties("Surv(stop, status)", 1000, 5e-4),
  within_absolute = fit_near_ties("Surv(stop, status)", 0.01, 1.4e-8),
  beyond_absolute = fit_near_ties("Surv(stop, status)", 0.01, 1.6e-8),
  start_stop = fit_near_ties("Surv(start, stop, status)", 1000, 5e-5)
), "cox_near_ties.json")
