# Writes pooled.json, with which tests/test_pooling.py compares. It also simulates a table, has mice complete it five
# times, and writes the stack to completed.csv.
#
#     cd tests/r && Rscript make_pooled.R
#
# On Debian the packages are r-cran-{jsonlite,lme4,mice,mitml,sandwich,survey,survival}.

suppressPackageStartupMessages({
  library(mice); library(mitml); library(survival); library(lme4); library(survey)
})
set.seed(26)

n <- 240
rows <- data.frame(ward = rep(1:24, each = 10), age = round(rnorm(n, 60, 9)), treated = rbinom(n, 1, 0.5))
rows$marker <- round(0.04 * (rows$age - 60) + rnorm(n), 2)
rows$stage <- factor(c("early", "late", "middle")[1 + rbinom(n, 2, plogis(0.5 * rows$marker))])
eta <- 0.03 * (rows$age - 60) - 0.6 * rows$treated + 0.6 * rows$marker + 0.5 * (rows$stage == "late")
rows$ill <- rbinom(n, 1, plogis(eta))
rows$score <- round(10 + eta + rnorm(24)[rows$ward] + rnorm(n), 2)
time <- rexp(n, exp(eta) / 20)
end <- runif(n, 5, 40)
rows$months <- ceiling(pmin(time, end))
rows$died <- as.integer(time <= end)
rows$weight <- round(runif(n, 1, 3) * (1 + rows$ill), 2)
rows$marker[runif(n) < plogis(-1.2 + 0.6 * rows$ill)] <- NA
rows$stage[runif(n) < 0.2] <- NA
imputed <- mice(rows, m = 5, printFlag = FALSE)
write.csv(complete(imputed, "long", include = TRUE), "completed.csv", row.names = FALSE)
tables <- complete(imputed, "all")

rubin <- function(estimates, variances, df) {
  pooled <- pool.scalar(estimates, variances, n = df, k = 0)
  reach <- qt(0.975, pooled$df) * sqrt(pooled$t)
  list(estimate = pooled$qbar, se = sqrt(pooled$t), df = pooled$df, fmi = pooled$fmi,
       interval = pooled$qbar + c(-reach, reach), p = 2 * pt(-abs(pooled$qbar) / sqrt(pooled$t), pooled$df))
}
over <- function(fits, f) sapply(fits, f)
coefficient <- function(fits, name, df, covariance = vcov, estimates = coef) {
  rubin(over(fits, function(fit) estimates(fit)[[name]]), over(fits, function(fit) covariance(fit)[name, name]), df)
}
# D4 of a partial likelihood, whose stacked fit is stratified by table.
d4 <- function(own, stacked, k, m = 5) {
  r <- max((m + 1) / (k * (m - 1)) * (mean(own) - stacked), 0)
  statistic <- stacked / (k * (1 + r))
  list(statistic = statistic, p = pf(statistic, k, k * (m - 1) * (1 + 1 / r)^2, lower.tail = FALSE))
}
tight <- glm.control(epsilon = 1e-14)
expected <- list()

logits <- with(as.mitml.list(tables), glm(ill ~ age + treated + marker + stage, binomial, control = glm.control(1e-14)))
smaller <- with(as.mitml.list(tables), glm(ill ~ age + treated + marker, binomial, control = glm.control(1e-14)))
test <- testModels(logits, smaller, method = "D4")$test
new <- data.frame(age = 70, treated = 1, marker = 1.5, stage = "late")
predicted <- lapply(logits, predict, new, se.fit = TRUE)
# The standardised risk in one table, with its variance by the delta method.
average <- function(fit, table, value) {
  design <- model.matrix(formula(fit), transform(table, treated = value))
  risks <- plogis(drop(design %*% coef(fit)))
  list(mean = mean(risks), gradient = colMeans(design * risks * (1 - risks)))
}
differences <- mapply(function(fit, table) {
  with <- average(fit, table, 1); without <- average(fit, table, 0)
  gradient <- with$gradient - without$gradient
  c(with$mean - without$mean, gradient %*% vcov(fit) %*% gradient)
}, logits, tables)
# Heinze, Ploner and Beyea's interval, from each table's signed root at every value that is tried.
signed_root <- function(fit, table, value) {
  held <- glm(ill ~ age + treated + stage + offset(value * marker), binomial, table, control = tight)
  sign(value - coef(fit)[["marker"]]) * sqrt(max(deviance(held) - deviance(fit), 0))
}
combined <- function(share) {
  uniroot(function(value) mean(pnorm(mapply(signed_root, logits, tables, value))) - share, c(-2, 3), tol = 1e-9)$root
}
expected$logit <- list(
  marker = coefficient(logits, "marker", n - 6), stage = list(statistic = test[1, "F.value"], p = test[1, "P(>F)"]),
  aic = mean(over(logits, AIC)), profile = c(combined(0.025), combined(0.975)),
  risk = plogis(rubin(over(predicted, function(p) p$fit), over(predicted, function(p) p$se.fit^2), n - 6)$interval),
  difference = rubin(differences[1, ], differences[2, ], n - 6),
  clustered = coefficient(logits, "marker", 23, function(fit) sandwich::vcovCL(fit, rows$ward, type = "HC0"))
)

lines <- lapply(tables, function(table) lm(score ~ age + treated + marker + stage, table))
expected$linear <- list(
  marker = coefficient(lines, "marker", n - 6),
  stage = unname(testConstraints(lines, constraints = c("stagelate", "stagemiddle"))$test[1, "F.value"]),
  log_sigma = mean(over(lines, function(fit) log(mean(residuals(fit)^2)) / 2))
)

mixed <- lapply(tables, function(table) lmer(score ~ treated + marker + (1 | ward), table))
expected$mixed <- coefficient(mixed, "marker", Inf, function(fit) as.matrix(vcov(fit)), fixef)

coxes <- lapply(tables, function(table) coxph(Surv(months, died) ~ treated + marker + stage, table, model = TRUE))
stack <- complete(imputed, "long")
gain <- function(table, ...) {
  larger <- coxph(Surv(months, died) ~ treated + marker + stage + strata(table), cbind(table, table = c(...)))
  2 * (larger$loglik[2] - update(larger, . ~ . - stage, cbind(table, table = c(...)))$loglik[2])
}
hazards <- lapply(coxes, function(fit) summary(survfit(fit, new), times = 12))
log_hazard <- rubin(over(hazards, function(s) log(-log(s$surv))),
                    over(hazards, function(s) (s$std.err / s$surv / log(s$surv))^2), Inf)
expected$cox <- list(
  marker = coefficient(coxes, "marker", sum(rows$died) - 4), log_hazard = log_hazard,
  stage = d4(over(tables, function(table) gain(table, 1)), gain(stack, stack$.imp) / 5, 2)
)

surveys <- lapply(tables, function(table) {
  svyglm(ill ~ treated + marker, svydesign(~ward, weights = ~weight, data = table), family = quasibinomial, control = tight)
})
expected$survey <- coefficient(surveys, "marker", 23)

jsonlite::write_json(expected, "pooled.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
