from workbench.report.findings import cohort_findings as _findings
from workbench.report.html import cohort_page as _page

cohort_findings = _findings.cohort_findings  # FORWARD
cohort_page = _page.cohort_page  # FORWARD
