# Writes weights.json, with which tests/test_weights.py compares. It also simulates the survey in survey.csv.
#
#     cd tests/r && Rscript make_weights.R
#
# On Debian the packages are r-cran-{jsonlite,survey,survival}.

suppressPackageStartupMessages(library(survey))
set.seed(26)

# Eight strata of two to four clusters, which are numbered afresh in each.
clusters <- data.frame(stratum = rep(1:8, c(2, 3, 4, 3, 2, 4, 3, 3)))
clusters$psu <- ave(clusters$stratum, clusters$stratum, FUN = seq_along)
clusters$effect <- rnorm(nrow(clusters), 0, 0.4)
rows <- clusters[rep(seq_len(nrow(clusters)), sample(12:22, nrow(clusters), TRUE)), ]
n <- nrow(rows)
rows$age <- round(rnorm(n, 50, 12))
rows$site <- sample(c("east", "north", "west"), n, TRUE)
rows$treated <- rbinom(n, 1, plogis(0.04 * (rows$age - 50) + 0.6 * (rows$site == "west") - 0.3))
eta <- 0.03 * (rows$age - 50) - 0.5 * rows$treated + rows$effect
rows$ill <- rbinom(n, 1, plogis(eta))
rows$score <- round(10 + 2 * eta + rnorm(n), 2)
rows$visits <- rpois(n, exp(0.5 + eta))
rows$grade <- findInterval(eta + rlogis(n), c(-1, 0.5)) + 1
time <- rexp(n, exp(eta) / 20)
end <- runif(n, 5, 40)
rows$months <- ceiling(pmin(time, end)) # so that many are tied
rows$died <- as.integer(time <= end)
rows$fate <- rows$died * sample(1:2, n, TRUE, c(0.6, 0.4))
rows$weight <- round(runif(n, 50, 200) * (1 + rows$ill) * (1 + rows$stratum / 4), 1)
rows$adult <- as.integer(rows$age > 45 & !(rows$stratum == 3 & rows$psu == 1)) # a domain that misses a cluster
rows$effect <- NULL
write.csv(rows, "survey.csv", row.names = FALSE, quote = FALSE)

design <- svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = rows)
tight <- glm.control(epsilon = 1e-14, maxit = 100)
logit <- function(formula, design) svyglm(formula, design, family = quasibinomial, control = tight)
table_of <- function(fit, design) list(estimate = unname(coef(fit)), se = unname(SE(fit)), df = degf(design))
glm_of <- function(formula, design, family) table_of(svyglm(formula, design, family = family, control = tight), design)
figure <- function(statistic) unname(c(coef(statistic), SE(statistic)))
design_se <- function(influence) c(SE(svytotal(influence / rows$weight, design)))

full <- logit(ill ~ treated + age + site, design)
domain <- subset(design, adult == 1)
by_rows <- svydesign(~1, strata = ~stratum, weights = ~weight, data = rows)
unstratified <- svydesign(~ interaction(stratum, psu), weights = ~weight, data = rows)
cox <- svycoxph(Surv(months, died) ~ treated + age, design, control = coxph.control(eps = 1e-11))
weibull <- svysurvreg(Surv(months, died) ~ treated + age, design, control = survreg.control(rel.tolerance = 1e-13))
ordinal <- svyolr(factor(grade) ~ treated + age, design, control = list(reltol = 1e-15, ndeps = rep(1e-6, 4)))
fits <- list(
  logit = table_of(full, design),
  gaussian = glm_of(score ~ treated + scale(age), design, gaussian),
  poisson = glm_of(visits ~ treated + age, design, quasipoisson),
  domain = glm_of(ill ~ treated + age, domain, quasibinomial),
  by_rows = glm_of(ill ~ treated + age, by_rows, quasibinomial),
  unstratified = glm_of(ill ~ treated + age, unstratified, quasibinomial),
  cox = table_of(cox, design),
  weibull = list(estimate = unname(coef(weibull)), se = unname(SE(weibull))[1:3], df = degf(design))
)

# Lumley and Scott's AIC, over every parameter. svyglm scales the weights to a mean of 1.
design_aic <- function(fit) fit$deviance + 2 * sum(diag(solve(fit$naive.cov, vcov(fit))))
tests <- list(
  site = c(regTermTest(full, ~site, df = degf(design))$p),
  aic = c(design_aic(logit(ill ~ treated + age, design)), design_aic(full))
)

# The standardised difference of risks, by the delta method.
at <- function(value) model.matrix(~ treated + age + site, transform(rows, treated = value))
risk <- function(value) weighted.mean(plogis(at(value) %*% coef(full)), rows$weight)
slope <- function(value) colSums(at(value) * c(dlogis(at(value) %*% coef(full))) * rows$weight) / sum(rows$weight)
gradient <- slope(1) - slope(0)
crude <- svyby(~ill, ~treated, design, svymean, covmat = TRUE)
new_row <- predict(full, data.frame(treated = 1, age = 60, site = "west"))
effects <- list(
  standardised = c(risk(1) - risk(0), sqrt(gradient %*% vcov(full) %*% gradient)),
  crude = figure(svycontrast(crude, c(-1, 1))),
  predicted = plogis(coef(new_row) + c(0, -1, 1) * qt(0.975, degf(design)) * c(SE(new_row)))
)

treated <- subset(design, treated == 1)
table_one <- list(
  mean = coef(svymean(~age, treated)), sd = sqrt(coef(svyvar(~age, treated))),
  quartiles = unname(coef(svyquantile(~age, treated, c(0.25, 0.5, 0.75), qrule = "math"))),
  west = coef(svymean(~site, treated))[["sitewest"]], west_count = sum(rows$treated & rows$site == "west")
)

# The variance of any figure is that of the total of its derivatives by the logs of the weights.
influence_on <- function(statistic, weights) {
  t(matrix(sapply(seq_len(n), function(i) {
    (statistic(replace(weights, i, weights[i] * 1.001)) - statistic(replace(weights, i, weights[i] * 0.999))) / 0.002
  }), ncol = n))
}
with_se <- function(statistic) {
  cbind(statistic(rows$weight), apply(influence_on(statistic, rows$weight), 2, design_se))
}
kaplan_meier <- function(w) {
  fit <- survfit(Surv(months, died) ~ 1, rows, weights = w, subset = treated == 1, se.fit = FALSE)
  steps <- fit$time < 15
  c(1 - summary(fit, times = 15)$surv, sum(c(1, fit$surv[steps]) * diff(c(0, fit$time[steps], 15))))
}
# The risks by 15 months in the untreated and the treated at 60, and their standardised difference.
cox_risks <- function(w, formula = Surv(months, died) ~ treated + age, population = rows$weight) {
  environment(formula) <- environment()
  fit <- coxph(formula, rows, weights = w, eps = 1e-11, robust = FALSE)
  hazard <- summary(survfit(fit, data.frame(treated = 0, age = 0), se.fit = FALSE), times = 15)$cumhaz
  risk <- function(treated, age) 1 - exp(-hazard * exp(coef(fit)[1] * treated + c(coef(fit), 0)[2] * age))
  unname(c(risk(0, 60), weighted.mean(risk(1, rows$age) - risk(0, rows$age), population), coef(fit)[1]))
}
observed <- with_se(kaplan_meier)
modelled <- with_se(cox_risks)
# The log-rank test is the score test of a Cox model with Breslow's ties.
null <- coxph(Surv(months, died) ~ treated, rows, weights = weight, ties = "breslow", init = 0, iter.max = 0)
scores <- residuals(null, "score") * rows$weight
# That of proportional hazards gives treated a slope in g, which is one less the Kaplan-Meier curve just before t.
curve <- survfit(Surv(months, died) ~ 1, rows, weights = weight)
pieces <- survSplit(Surv(months, died) ~ ., transform(rows, id = seq_len(n)), cut = 1:40)
pieces$drift <- pieces$treated * (1 - c(1, curve$surv)[findInterval(pieces$months - 0.5, curve$time) + 1])
fixed <- coxph(Surv(months, died) ~ treated, rows, weights = weight, eps = 1e-11)
drifting <- coxph(Surv(tstart, months, died) ~ treated + drift, pieces,
  weights = weight, init = c(coef(fixed), 0), iter.max = 0, robust = FALSE
)
information <- solve(drifting$var)
by_person <- rowsum(residuals(drifting, "score") * pieces$weight, pieces$id)
drift <- by_person[, 2] - by_person[, 1] * information[1, 2] / information[1, 1]
f_test <- function(scores) pf((sum(scores) / design_se(scores))^2, 1, degf(design), lower.tail = FALSE)
survival <- list(
  risk = observed[1, ], rmst = observed[2, ], cox_risk = modelled[1, ], cox_difference = modelled[2, ],
  median = unname(quantile(svykm(Surv(months, died) ~ 1, treated), 0.5)),
  log_rank = f_test(scores), proportional_hazards = f_test(drift)
)

# Under propensity weights, HC0 is the sum of the squares of the derivatives by each row's frequency.
propensity_weights <- function(copies) {
  chance <- fitted(glm(treated ~ age + site, quasibinomial, rows, weights = copies, control = tight))
  copies / ifelse(rows$treated == 1, chance, 1 - chance)
}
weighted_fits <- function(copies) {
  w <- propensity_weights(copies)
  beta <- coef(glm(ill ~ treated + age, quasibinomial, rows, weights = w, control = tight))
  risk <- function(value) mean(plogis(beta[1] + beta[2] * value + beta[3] * rows$age))
  unname(c(beta[2], risk(1) - risk(0), cox_risks(w, Surv(months, died) ~ treated, rep(1, n))[3:2]))
}
estimates <- weighted_fits(rep(1, n))
influence <- influence_on(weighted_fits, rep(1, n))
errors <- sqrt(colSums(influence^2))
w <- propensity_weights(rep(1, n))
is_treated <- rows$treated == 1
gap <- function(x, w) weighted.mean(x[is_treated], w[is_treated]) - weighted.mean(x[!is_treated], w[!is_treated])
differences <- function(x, variance) c(gap(x, rep(1, n)), gap(x, w)) / sqrt(mean(tapply(x, is_treated, variance)))
propensity <- list(
  logit = c(estimates[1], errors[1]), difference = c(estimates[2], errors[2]),
  cox = c(estimates[3], errors[3]), cox_difference = c(estimates[4], errors[4]),
  clustered_se = sqrt(sum(rowsum(influence[, 1], rows$stratum)^2) * 8 / 7),
  unweighted = coef(glm(ill ~ treated + age, binomial, rows, control = tight))[["treated"]],
  age = differences(rows$age, var), west = differences(rows$site == "west", function(x) mean(x) * (1 - mean(x))),
  effective_rows = unname(c(tapply(w, is_treated, function(w) sum(w)^2 / sum(w^2))))
)

expected <- list(
  fits = c(fits, list(ordinal = table_of(ordinal, design))), tests = tests, effects = effects, table_one = table_one,
  survival = survival, propensity = propensity
)
jsonlite::write_json(expected, "weights.json", auto_unbox = TRUE, digits = 10, pretty = TRUE)
