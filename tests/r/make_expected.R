# Simulates the tables in this folder, fits models to them in R, and writes the numbers to expected.json.
# tests/test_against_r.py fits the same models in the workbench and compares. It needs no R.
#
#     cd tests/r && Rscript make_expected.R
#
# On Debian the packages are r-cran-{brglm2,glmmtmb,jsonlite,lmertest,nnet,numderiv,ordinal,sandwich,survival}.
#
# To add a comparison, add a record() here, run the script, and add a row of that name to the test's table.
# Draw any new column after the present ones, so that the present numbers stay as they are.

packages <- c(
  "brglm2", "glmmTMB", "jsonlite", "lme4", "lmerTest", "nnet", "numDeriv", "ordinal", "sandwich", "splines", "survival"
)
for (package in packages) suppressPackageStartupMessages(library(package, character.only = TRUE))
options(warn = 2) # A fit that warns is no reference, so a warning stops the script.

# Name a factor's coefficients as the workbench does: site[T.north].
contr.bracketed <- function(n, ...) {
  contrasts <- contr.treatment(n, ...)
  colnames(contrasts) <- paste0("[T.", colnames(contrasts), "]")
  contrasts
}
options(contrasts = c("contr.bracketed", "contr.poly"))


# ---- The simulated tables ----

set.seed(1)

# Write a table and read it back, so that R fits the very digits that the tests read.
saved <- function(table, name) {
  file <- paste0(name, ".csv")
  write.csv(table, file, row.names = FALSE, quote = FALSE)
  read.csv(file, stringsAsFactors = TRUE)
}

simulate_patients <- function(n = 300) {
  arm <- sample(c("control", "treated"), n, replace = TRUE)
  site <- sample(c("east", "north", "west"), n, replace = TRUE)
  age <- round(runif(n, 30, 80))
  marker <- round(rnorm(n), 2)
  clinic <- sample(sprintf("c%02d", 1:25), n, replace = TRUE)
  years <- round(runif(n, 0.5, 3), 2)
  copies <- sample(1:4, n, replace = TRUE)
  trials <- sample(5:15, n, replace = TRUE)

  eta <- 0.6 * (arm == "treated") + 0.025 * (age - 55) + 0.4 * (site == "west") - 0.3
  rate <- exp(1.3 + eta)
  share <- plogis(eta)
  at_risk <- rbinom(n, 1, plogis(1 + 0.8 * marker))
  data.frame(
    arm, site, age, marker, clinic, years, copies, trials,
    score = round(10 + 2 * eta + rnorm(n, sd = exp(0.2 * marker)), 2),
    heavy = round(2 * eta + rt(n, df = 4), 2),
    died = rbinom(n, 1, share),
    cured = rbinom(n, trials, share),
    teeth = rbinom(n, trials, rbeta(n, 5 * share, 5 * (1 - share))),
    falls = rpois(n, years * exp(eta)),
    visits = rnbinom(n, mu = rate, size = 2),
    doses = at_risk * rpois(n, rate),
    days = at_risk * rnbinom(n, mu = rate, size = 3),
    cost = signif(rgamma(n, shape = 3, rate = 3 / rate), 4),
    cover = round(rbeta(n, 12 * share, 12 * (1 - share)), 4),
    grade = cut(eta + rlogis(n), c(-Inf, -1, 0.2, 1.3, Inf), labels = FALSE),
    choice = c("drug", "none", "surgery")[max.col(cbind(0, eta, -eta) - log(matrix(rexp(3 * n), n)))],
    # Nobody in the west has this outcome, so a logit of it on the site is separated.
    rash = rbinom(n, 1, 0.3 * (site != "west"))
  )
}

simulate_follow_up <- function(n = 200) {
  arm <- sample(c("control", "treated"), n, replace = TRUE)
  site <- sample(c("east", "north", "west"), n, replace = TRUE)
  age <- round(runif(n, 30, 80))
  clinic <- sample(sprintf("c%02d", 1:25), n, replace = TRUE)
  copies <- sample(1:3, n, replace = TRUE)
  death <- rweibull(n, shape = 1.4, scale = exp(2.7 + 0.5 * (arm == "treated") - 0.02 * (age - 55)))
  censoring <- runif(n, 5, 45)
  months <- ceiling(pmin(death, censoring)) # Whole months give many ties.
  entry <- floor(runif(n, 0, 0.6) * months)
  data.frame(arm, site, age, clinic, copies, entry, months, died = as.integer(death <= censoring))
}

# Sets of five, with one case or two.
simulate_matched <- function(sets = 50) {
  table <- data.frame(set = rep(1:sets, each = 5), exposed = rbinom(5 * sets, 1, 0.4), dose = round(rnorm(5 * sets), 2))
  liability <- 0.8 * table$exposed + 0.5 * table$dose + rlogis(5 * sets)
  cases <- sample(1:2, sets, replace = TRUE)
  table$case <- as.integer(ave(-liability, table$set, FUN = rank) <= cases[table$set])
  table
}

# Clinics of unequal sizes, so that Satterthwaite's degrees of freedom are no whole numbers.
simulate_clinics <- function(clinics = 24, raters = 8) {
  clinic <- rep(1:clinics, sample(6:14, clinics, replace = TRUE))
  n <- length(clinic)
  rater <- sample(raters, n, replace = TRUE)
  treated <- clinic %% 2
  week <- sample(0:5, n, replace = TRUE)
  intercept <- rnorm(clinics)
  slope <- 0.15 * intercept + rnorm(clinics, sd = 0.35)
  eta <- 0.7 * treated + 0.2 * week - 0.8 + intercept[clinic]
  data.frame(
    clinic = sprintf("c%02d", clinic), rater = paste0("r", rater), arm = c("control", "treated")[treated + 1], week,
    score = round(10 + eta + slope[clinic] * week + rnorm(n), 2),
    died = rbinom(n, 1, plogis(eta)),
    falls = rpois(n, exp(0.5 + 0.5 * eta + rnorm(raters, sd = 0.4)[rater]))
  )
}

patients <- saved(simulate_patients(), "patients")
follow_up <- saved(simulate_follow_up(), "follow_up")
matched <- saved(simulate_matched(), "matched")
clinics <- saved(simulate_clinics(), "clinics")


# ---- Recording ----

comparisons <- list()
as_text <- function(call) paste(trimws(deparse(call, width.cutoff = 500)), collapse = " ")

# Record one comparison. Each argument after `fit` is an expression that may use `fit`. Its name says where the
# workbench has the same numbers: a path in a model of results.json, or `lr_test` or `predictions`.
# A variable of a loop is written .(link), so that the recorded call shows its value.
record <- function(title, fit, ...) {
  calls <- as.list(substitute(list(fit = fit, ...)))[-1]
  calls <- lapply(calls, function(call) do.call(bquote, list(call, globalenv())))
  scope <- list(fit = eval(calls$fit, globalenv()))
  entry <- function(path, call) list(path = path, call = as_text(call), value = eval(call, scope, globalenv()))
  comparisons[[title]] <<- list(fit = as_text(calls$fit), expected = unname(Map(entry, names(calls)[-1], calls[-1])))
}

# Turn named vectors, or matrices with named rows, into the layout of results.json: a record for each name.
by_name <- function(...) {
  fields <- lapply(list(...), as.matrix)
  labels <- rownames(fields[[1]])
  records <- lapply(seq_along(labels), function(row) lapply(fields, function(field) unname(field[row, ])))
  setNames(records, respelt(labels))
}

# R's (Intercept) is the workbench's Intercept, and its bs(age, df = 5)1 is bs(age, df=5)[1].
respelt <- function(labels) {
  labels <- sub("(Intercept)", "Intercept", labels, fixed = TRUE)
  labels <- sub(" = ", "=", labels, fixed = TRUE)
  sub("\\)([0-9]+)$", ")[\\1]", labels)
}

loglik <- function(fit) as.numeric(logLik(fit))
se <- function(covariance) sqrt(diag(covariance))
repeated <- function(table) table[rep(seq_len(nrow(table)), table$copies), ]
new_rows <- function(table) head(table, 4)
interval <- function(centre, se, quantile = qnorm(0.975)) cbind(centre - quantile * se, centre + quantile * se)


# ---- Fits that are converged far beyond R's defaults ----

tight_glm <- glm.control(epsilon = 1e-14, maxit = 200)
tight_cox <- coxph.control(eps = 1e-12, toler.chol = 1e-14, iter.max = 100)
tight_survreg <- survreg.control(rel.tolerance = 1e-13, maxiter = 100)
tight_clm <- clm.control(gradTol = 1e-10, relTol = 1e-10)

# nlminb stops when the objective is flat to rounding, some digits short in the parameters. Newton's steps finish it.
nlminb_then_newton <- function(start, objective, gradient, ...) {
  result <- nlminb(start, objective, gradient)
  for (step in 1:2) result$par <- result$par - solve(jacobian(gradient, result$par), drop(gradient(result$par)))
  result$objective <- objective(result$par)
  result
}
tight_tmb <- glmmTMBControl(optimizer = nlminb_then_newton)

# The same for lme4, whose deviance has no gradient of its own.
bobyqa_then_newton <- function(par, fn, lower, upper, control) {
  par <- minqa::bobyqa(par, fn, lower, upper)$par
  for (step in 1:2) par <- par - solve(hessian(fn, par), grad(fn, par, method.args = list(d = 0.01)))
  list(par = par, fval = fn(par), conv = 0)
}
tight_lmer <- lmerControl(optimizer = bobyqa_then_newton)
tight_glmer <- glmerControl(optimizer = bobyqa_then_newton, tolPwrss = 1e-13)


# ---- From R's definitions to the workbench's ----

# Estimates and standard errors of a function of the parameters, by the delta method.
delta_method <- function(transform, parameters, covariance) {
  slopes <- jacobian(transform, parameters)
  by_name(estimate = transform(parameters), se = se(slopes %*% covariance %*% t(slopes)))
}

coefficient_table <- function(fit) by_name(estimate = coef(fit), se = se(vcov(fit)))

# lm divides the residual sum of squares by n - p. The MLE divides it by n, and its standard errors follow.
ml_scale <- function(fit) sqrt(df.residual(fit) / nobs(fit))
lm_table <- function(fit) {
  sigma <- sigma(fit) * ml_scale(fit)
  by_name(estimate = c(coef(fit), sigma = sigma), se = c(se(vcov(fit)) * ml_scale(fit), sigma / sqrt(2 * nobs(fit))))
}

# The workbench's standard errors come from the observed information. glm has the expected information, which is the
# same only under a canonical link, so glmmTMB fits the other models. The information here is the derivative of TMB's
# exact gradient, which is more accurate than vcov(fit). `further` gives the further parameters on the workbench's
# scale, from glmmTMB's: `betad` for the dispersion, `betazi` for the zeros, `theta` for the random effects.
tmb_table <- function(fit, further = NULL) {
  further <- substitute(further)
  estimates <- fit$fit$par
  transform <- function(parameters) {
    parts <- split(unname(parameters), names(estimates))
    c(setNames(parts$beta, names(fixef(fit)$cond)), eval(further, parts))
  }
  delta_method(transform, estimates, solve(jacobian(fit$obj$gr, estimates)))
}

# glmer's own covariance is a coarse finite difference, so differentiate its deviance again.
glmer_table <- function(fit, spread) {
  estimates <- c(setNames(getME(fit, "theta"), spread), fixef(fit))
  deviance <- update(fit, devFunOnly = TRUE)
  delta_method(identity, estimates, solve(hessian(deviance, estimates) / 2))
}

# survreg estimates log(scale). The workbench has shape = 1 / scale or, for a lognormal, sigma = scale.
survreg_table <- function(fit, further) {
  transform <- function(parameters) c(head(parameters, -1), further(exp(unname(tail(parameters, 1)))))
  delta_method(transform, c(coef(fit), log(fit$scale)), vcov(fit))
}

clm_table <- function(fit) {
  by_name(estimate = c(setNames(fit$alpha, sprintf("threshold[%s]", names(fit$alpha))), fit$beta), se = se(vcov(fit)))
}

multinom_table <- function(fit) {
  by_name(estimate = setNames(c(t(coef(fit))), sub(":", "_", rownames(vcov(fit)))), se = se(vcov(fit)))
}

# confint() interpolates a profile, to about four digits. This solves for each end. `refit(x, offset)` gives the
# greatest log-likelihood with the other columns x, and with one coefficient held fixed through the offset.
profile_intervals <- function(fit, refit) {
  design <- model.matrix(fit)
  greatest <- refit(design, rep(0, nrow(design)))
  ends <- function(j) {
    excess <- function(value) 2 * (greatest - refit(design[, -j, drop = FALSE], value * design[, j])) - qchisq(0.95, 1)
    end <- function(side) uniroot(excess, coef(fit)[j] + c(0, 3 * side * se(vcov(fit))[j]), tol = 1e-13)$root
    c(end(-1), end(1))
  }
  by_name(profile = t(sapply(setNames(seq_along(coef(fit)), names(coef(fit))), ends)))
}

lm_profiles <- function(fit) {
  outcome <- model.response(model.frame(fit))
  profile_intervals(fit, function(x, offset) loglik(lm(outcome ~ 0 + x, offset = offset)))
}

glm_profiles <- function(fit) {
  held <- if (is.null(fit$offset)) 0 else fit$offset
  profile_intervals(fit, function(x, offset) {
    loglik(glm(fit$y ~ 0 + x, family(fit), offset = held + offset, control = tight_glm))
  })
}

cox_profiles <- function(fit) {
  profile_intervals(fit, function(x, offset) loglik(coxph(fit$y ~ x + offset(offset), control = tight_cox)))
}

lr_test <- function(fit, smaller) {
  null <- update(fit, smaller)
  statistic <- 2 * (loglik(fit) - loglik(null))
  df <- length(coef(fit)) - length(coef(null))
  list(statistic = statistic, df = df, p = pchisq(statistic, df, lower.tail = FALSE))
}

lr_and_f_test <- function(fit, smaller) {
  c(lr_test(fit, smaller), p_exact = anova(update(fit, smaller), fit)$`Pr(>F)`[2])
}

# A variance of zero is on a boundary, so the statistic is 0 half the time, and anova()'s p is twice too large.
boundary_test <- function(fit, smaller) {
  table <- anova(update(fit, smaller), fit)
  list(statistic = table$Chisq[2], df = table$`Chi Df`[2], p = table$`Pr(>Chisq)`[2] / 2)
}

# The workbench tests a column by dropping every term that holds it, where drop1() keeps the interactions.
predictor_tests <- function(fit, columns, test = lr_test) {
  labels <- attr(terms(fit), "term.labels")
  without <- function(column) {
    holds <- vapply(labels, function(label) column %in% all.vars(str2lang(label)), TRUE)
    as.formula(paste(". ~ . -", paste(labels[holds], collapse = " - ")))
  }
  sapply(columns, function(column) test(fit, without(column)), simplify = FALSE)
}

sandwich_table <- function(fit, covariance, quantile) {
  by_name(se_robust = se(covariance), robust = interval(coef(fit), se(covariance), quantile))
}

# A prediction's interval is Wald's on the link's scale, mapped back.
wald_predictions <- function(eta, se, inverse_link) {
  ends <- unname(inverse_link(interval(eta, se)))
  list(mean = unname(inverse_link(eta)), low = ends[, 1], high = ends[, 2])
}

glm_predictions <- function(fit, rows, se_factor = 1) {
  link <- predict(fit, rows, se.fit = TRUE)
  wald_predictions(link$fit, link$se.fit * se_factor, family(fit)$linkinv)
}

# A risk is one minus the survival, so the ends change places. survfit's default interval is on the log scale.
cox_risks <- function(fit, rows, time) {
  curve <- summary(survfit(fit, rows, conf.type = "log-log"), times = time)
  list(mean = 1 - c(curve$surv), low = 1 - c(curve$upper), high = 1 - c(curve$lower))
}

level_probabilities <- function(probabilities) {
  setNames(as.list(data.frame(probabilities)), sprintf("mean[%s]", colnames(probabilities)))
}

# Every row's mean if it were in this arm, averaged over the rows, which are taken as fixed.
standardised_mean <- function(fit, coefficients, table, arm) {
  fit$coefficients <- coefficients
  mean(predict(fit, replace(table, "arm", arm), type = "response"))
}

# A rate is the sum of the means over the sum of the exposures.
average_rates <- function(fit, table) {
  transform <- function(coefficients) {
    control <- standardised_mean(fit, coefficients, table, "control") / mean(exp(fit$offset))
    treated <- standardised_mean(fit, coefficients, table, "treated") / mean(exp(fit$offset))
    c(`rate[arm=control]` = control, `rate_difference[arm=treated vs control]` = treated - control)
  }
  delta_method(transform, coef(fit), vcov(fit))
}

average_effect <- function(fit, table) {
  transform <- function(coefficients) {
    control <- standardised_mean(fit, coefficients, table, "control")
    treated <- standardised_mean(fit, coefficients, table, "treated")
    c(
      `mean[arm=control]` = control, `mean[arm=treated]` = treated,
      `difference[arm=treated vs control]` = treated - control, `ratio[arm=treated vs control]` = treated / control
    )
  }
  delta_method(transform, coef(fit), vcov(fit))
}

satterthwaite_table <- function(fit) {
  table <- coef(summary(fit))
  estimate <- table[, "Estimate"]
  se <- table[, "Std. Error"]
  df <- table[, "df"]
  by_name(estimate = estimate, se = se, df = df, interval = interval(estimate, se, qt(0.975, df)))
}

# The spreads of (week | clinic), and the residual one.
lmer_spreads <- function(fit) {
  names <- c("1|clinic_sigma", "week|clinic_sigma", "1,week|clinic_corr", "sigma")
  setNames(as.data.frame(VarCorr(fit))$sdcor, names)
}


# ---- Linear models ----

record("linear", lm(score ~ arm * age + site, patients),
  mle.parameters = lm_table(fit),
  mle.parameters = by_name(exact = confint(fit)),
  mle.parameters = lm_profiles(fit),
  mle.loglik = loglik(fit), mle.aic = AIC(fit), mle.bic = BIC(fit),
  regression.predictors = predictor_tests(fit, c("arm", "age", "site"), lr_and_f_test),
  lr_test = lr_and_f_test(fit, . ~ arm + age),
  predictions = glm_predictions(fit, new_rows(patients), se_factor = ml_scale(fit))
)

# The predictions show that new rows get the knots, centres and scales of the fitted ones.
record("splines", lm(score ~ bs(age, df = 5) + ns(marker, df = 3) + poly(years, 2) + scale(trials), patients),
  mle.parameters = lm_table(fit),
  mle.loglik = loglik(fit),
  regression.predictors = predictor_tests(fit, c("age", "marker", "years"), lr_and_f_test),
  predictions = glm_predictions(fit, new_rows(patients), se_factor = ml_scale(fit))
)

# glmmTMB 1.1.5 models a gaussian's log variance, which is twice the log of sigma. Check this in another version.
record("gaussian-log", glmmTMB(score ~ arm + age, patients, gaussian("log"), control = tight_tmb),
  mle.parameters = tmb_table(fit, c(sigma = exp(betad / 2))),
  mle.loglik = loglik(fit)
)

record("sigma-formula", glmmTMB(score ~ arm + age, patients, dispformula = ~marker, control = tight_tmb),
  mle.parameters = tmb_table(fit, c(sigma_Intercept = betad[1], sigma_marker = betad[2]) / 2),
  mle.loglik = loglik(fit)
)

record("studentt", glmmTMB(heavy ~ arm + age, patients, t_family(), control = tight_tmb),
  mle.parameters = tmb_table(fit, c(sigma = exp(betad), nu = exp(psi))),
  mle.loglik = loglik(fit)
)


# ---- Binary outcomes and proportions ----

record("bernoulli-logit", glm(died ~ arm * age + site, binomial, patients, control = tight_glm),
  mle.parameters = coefficient_table(fit),
  mle.parameters = by_name(wald = confint.default(fit)),
  mle.parameters = glm_profiles(fit),
  mle.loglik = loglik(fit), mle.aic = AIC(fit), mle.bic = BIC(fit),
  mle.derived = average_effect(fit, patients),
  regression.predictors = predictor_tests(fit, c("arm", "age", "site")),
  # In the formula's order. A term is tested with the interactions that contain it left out of both models.
  regression.terms = list(
    lr_test(update(fit, . ~ . - arm:age), . ~ . - arm),
    lr_test(update(fit, . ~ . - arm:age), . ~ . - age),
    lr_test(fit, . ~ . - site),
    lr_test(fit, . ~ . - arm:age)
  ),
  checks.auc = concordance(fit)$concordance,
  checks.brier = mean(residuals(fit, "response")^2),
  predictions = glm_predictions(fit, new_rows(patients))
)

# The workbench's BIC counts each trial, where R's counts the rows.
record("binomial-logit", glm(cbind(cured, trials - cured) ~ arm + age, binomial, patients, control = tight_glm),
  mle.parameters = coefficient_table(fit),
  mle.loglik = loglik(fit), mle.bic = AIC(fit, k = log(sum(patients$trials))),
  checks.dispersion = sum(residuals(fit, "pearson")^2) / df.residual(fit)
)

for (link in c("probit", "cloglog")) {
  record(paste0("bernoulli-", link), glmmTMB(died ~ arm + age, patients, binomial(.(link)), control = tight_tmb),
    mle.parameters = tmb_table(fit),
    mle.loglik = loglik(fit)
  )
  record(paste0("binomial-", link),
    glmmTMB(cbind(cured, trials - cured) ~ arm + age, patients, binomial(.(link)), control = tight_tmb),
    mle.parameters = tmb_table(fit),
    mle.loglik = loglik(fit)
  )
}

for (link in c("logit", "probit", "cloglog")) {
  record(paste0("beta-", link), glmmTMB(cover ~ arm + age, patients, beta_family(.(link)), control = tight_tmb),
    mle.parameters = tmb_table(fit, c(kappa = exp(betad))),
    mle.loglik = loglik(fit)
  )
  record(paste0("betabinomial-", link),
    glmmTMB(cbind(teeth, trials - teeth) ~ arm + age, patients, betabinomial(.(link)), control = tight_tmb),
    mle.parameters = tmb_table(fit, c(kappa = exp(betad))),
    mle.loglik = loglik(fit)
  )
}

# Firth's penalty is what brglm2 calls mean bias reduction.
record("firth", glm(rash ~ site + age, binomial, patients, method = "brglmFit", type = "AS_mean", epsilon = 1e-12),
  mle.firth = coefficient_table(fit)
)


# ---- Counts and positive outcomes ----

record("poisson-offset", glm(falls ~ arm + age + offset(log(years)), poisson, patients, control = tight_glm),
  mle.parameters = coefficient_table(fit),
  mle.parameters = glm_profiles(fit),
  mle.loglik = loglik(fit),
  mle.derived = average_effect(fit, patients),
  mle.derived = average_rates(fit, patients),
  checks.dispersion = sum(residuals(fit, "pearson")^2) / df.residual(fit),
  predictions = glm_predictions(fit, new_rows(patients))
)

record("negativebinomial", glmmTMB(visits ~ arm + age, patients, nbinom2, control = tight_tmb),
  mle.parameters = tmb_table(fit, c(alpha = exp(betad))),
  mle.loglik = loglik(fit)
)

# glmmTMB models the chance of an extra zero, and psi is the chance of none. So the logits change sign.
record("zero-inflated-poisson", glmmTMB(doses ~ arm + age, patients, poisson, ziformula = ~marker, control = tight_tmb),
  mle.parameters = tmb_table(fit, c(psi_Intercept = -betazi[1], psi_marker = -betazi[2])),
  mle.loglik = loglik(fit),
  predictions = list(mean = predict(fit, new_rows(patients), type = "response"))
)

record("zero-inflated-negativebinomial",
  glmmTMB(days ~ arm + age, patients, nbinom2, ziformula = ~1, control = tight_tmb),
  mle.parameters = tmb_table(fit, c(psi = plogis(-betazi), alpha = exp(betad))),
  mle.loglik = loglik(fit)
)

record("hurdle-poisson", glmmTMB(doses ~ arm + age, patients, truncated_poisson, ziformula = ~1, control = tight_tmb),
  mle.parameters = tmb_table(fit, c(psi = plogis(-betazi))),
  mle.loglik = loglik(fit)
)

record("hurdle-negativebinomial",
  glmmTMB(days ~ arm + age, patients, truncated_nbinom2, ziformula = ~marker, control = tight_tmb),
  mle.parameters = tmb_table(fit, c(psi_Intercept = -betazi[1], psi_marker = -betazi[2], alpha = exp(betad))),
  mle.loglik = loglik(fit),
  predictions = list(mean = predict(fit, new_rows(patients), type = "response"))
)

# glm's shape is a moment estimate, and glmmTMB's is the MLE.
record("gamma", glmmTMB(cost ~ arm + age, patients, Gamma("log"), control = tight_tmb),
  mle.parameters = tmb_table(fit, c(alpha = exp(betad))),
  mle.loglik = loglik(fit)
)


# ---- Frequency weights, and robust standard errors ----

# A frequency means the row repeated. R's `weights` would give another n, another BIC and another sandwich.
record("frequencies", glm(died ~ arm + age, binomial, repeated(patients), control = tight_glm),
  mle.parameters = coefficient_table(fit),
  mle.parameters = by_name(se_robust = se(vcovHC(fit, type = "HC0"))),
  mle.loglik = loglik(fit), mle.bic = BIC(fit), n = nobs(fit)
)

record("robust", glm(visits ~ arm + age, poisson, patients, control = tight_glm),
  mle.parameters = sandwich_table(fit, vcovHC(fit, type = "HC0"), qnorm(0.975))
)

# With type = "HC0", vcovCL multiplies by G / (G - 1) and by nothing else. The intervals use t on G - 1.
record("clustered", lm(score ~ arm + age, patients),
  mle.parameters = sandwich_table(fit, vcovCL(fit, patients$clinic, type = "HC0"), qt(0.975, 25 - 1))
)


# ---- Ordered and unordered levels ----

graded <- transform(patients, grade = ordered(grade))

for (link in c("logit", "probit", "cloglog")) {
  record(paste0("cumulative-", link),
    clm(grade ~ arm + age, data = graded, link = .(link), control = tight_clm),
    mle.parameters = clm_table(fit),
    mle.loglik = loglik(fit),
    predictions = level_probabilities(predict(fit, new_rows(patients)[c("arm", "age")])$fit)
  )
}

record("categorical", multinom(choice ~ arm + marker, patients, Hess = TRUE, reltol = 0, maxit = 1000, trace = FALSE),
  mle.parameters = multinom_table(fit),
  mle.loglik = loglik(fit),
  predictions = level_probabilities(predict(fit, new_rows(patients), "probs"))
)


# ---- Times to an event, and matched sets ----

# Efron's ties are coxph's default.
record("cox", coxph(Surv(months, died) ~ arm + age + site, follow_up, control = tight_cox),
  mle.parameters = coefficient_table(fit),
  mle.parameters = cox_profiles(fit),
  mle.loglik = loglik(fit), mle.bic = BIC(fit),
  regression.predictors = predictor_tests(fit, c("arm", "age", "site")),
  checks.concordance = concordance(fit)$concordance,
  checks.proportional_hazards = cox.zph(fit)$table["GLOBAL", "p"],
  checks.proportional_by_column = as.list(cox.zph(fit, global = FALSE)$table[, "p"]),
  predictions = cox_risks(fit, new_rows(follow_up), time = 12)
)

record("cox-strata-late-entry",
  coxph(Surv(entry, months, died) ~ arm + age + strata(site), follow_up, control = tight_cox),
  mle.parameters = coefficient_table(fit),
  mle.loglik = loglik(fit),
  checks.concordance = concordance(fit)$concordance,
  checks.proportional_hazards = cox.zph(fit)$table["GLOBAL", "p"],
  predictions = cox_risks(fit, new_rows(follow_up)[c("arm", "age", "site")], time = 12)
)

# Under ties, coxph(weights =) is not the fit of the repeated rows.
record("cox-frequencies", coxph(Surv(months, died) ~ arm + age, repeated(follow_up), control = tight_cox),
  mle.parameters = coefficient_table(fit),
  mle.loglik = loglik(fit)
)

# coxph leaves out the factor G / (G - 1).
record("cox-clustered", coxph(Surv(months, died) ~ arm + age, follow_up, cluster = clinic, control = tight_cox),
  mle.parameters = sandwich_table(fit, vcov(fit) * 25 / (25 - 1), qt(0.975, 25 - 1))
)

record("exponential", survreg(Surv(months, died) ~ arm + age, follow_up, dist = "exponential", control = tight_survreg),
  mle.parameters = coefficient_table(fit),
  mle.loglik = loglik(fit)
)

for (family in c("weibull", "loglogistic")) {
  record(family, survreg(Surv(months, died) ~ arm + age, follow_up, dist = .(family), control = tight_survreg),
    mle.parameters = survreg_table(fit, function(scale) c(shape = 1 / scale)),
    mle.loglik = loglik(fit),
    predictions = list(mean = unname(psurvreg(12, predict(fit, new_rows(follow_up), "lp"), fit$scale, .(family))))
  )
}

record("lognormal", survreg(Surv(months, died) ~ arm + age, follow_up, dist = "lognormal", control = tight_survreg),
  mle.parameters = survreg_table(fit, function(scale) c(sigma = scale)),
  mle.loglik = loglik(fit)
)

record("conditional-logit", clogit(case ~ exposed + dose + strata(set), matched, method = "exact", control = tight_cox),
  mle.parameters = coefficient_table(fit),
  mle.loglik = loglik(fit)
)


# ---- Random effects ----

# lmer's standard errors take the spreads as known, and the observed information does not. So glmmTMB gives the MLE.
record("linear-mixed", glmmTMB(score ~ arm + week + (week | clinic), clinics, control = tight_tmb),
  mle.parameters = tmb_table(fit, c(
    `1|clinic_sigma` = exp(theta[1]), `week|clinic_sigma` = exp(theta[2]),
    `1,week|clinic_corr` = theta[3] / sqrt(1 + theta[3]^2), sigma = exp(betad / 2)
  )),
  mle.loglik = loglik(fit), mle.aic = AIC(fit),
  predictions = list(mean = predict(fit, new_rows(clinics)))
)

record("reml", lmer(score ~ arm + week + (week | clinic), clinics, control = tight_lmer),
  mle.reml = satterthwaite_table(fit),
  mle.reml = by_name(estimate = lmer_spreads(fit)),
  regression.predictors = by_name(p_reml = anova(fit)["Pr(>F)"])
)

record("quadrature", glmer(died ~ arm + week + (1 | clinic), clinics, binomial, nAGQ = 25, control = tight_glmer),
  mle.parameters = glmer_table(fit, spread = "1|clinic_sigma"),
  mle.loglik = loglik(fit)
)

record("laplace", glmmTMB(died ~ arm + week + (1 | clinic), clinics, binomial, control = tight_tmb),
  mle.parameters = tmb_table(fit, c(`1|clinic_sigma` = exp(theta))),
  mle.loglik = loglik(fit),
  lr_test = boundary_test(fit, . ~ arm + week)
)

record("laplace-crossed",
  glmmTMB(falls ~ arm + week + (1 | clinic) + (1 | rater), clinics, poisson, control = tight_tmb),
  mle.parameters = tmb_table(fit, c(`1|clinic_sigma` = exp(theta[1]), `1|rater_sigma` = exp(theta[2]))),
  mle.loglik = loglik(fit)
)


versions <- sapply(c(packages, "TMB"), function(package) format(packageVersion(package)), simplify = FALSE)
write_json(
  list(versions = c(R = format(getRversion()), versions), comparisons = comparisons), "expected.json",
  auto_unbox = TRUE, digits = I(12), pretty = TRUE
)
