"""A row of totals is no observation, and an observation that adds up by chance is no total."""

import numpy as np
import pandas as pd
import pytest
from total_rows import KINDS, outcomes

import workbench as wb
from workbench.data import as_table, read_table

WARDS = pd.DataFrame(
    {
        "region": ["North"] * 3 + ["South"] * 4 + ["West"] * 2,
        "town": ["Ayr", "Bath", "Cork", "Derby", "Ely", "Frome", "Goole", "Hull", "Leeds"],
        "year": [2019, 2020, 2021, 2019, 2020, 2021, 2022, 2019, 2020],
        "beds": [31, 47, 22, 58, 19, 40, 36, 27, 53],
        "cases": [14, 9, 21, 6, 25, 11, 13, 17, 8],
        "cost": [10.4, 22.7, 8.1, 31.6, 7.3, 18.2, 15.5, 12.9, 26.4],
    }
)
HEADER, *ROWS = WARDS.to_csv(index=False).splitlines()
NORTH, SOUTH, WEST = ROWS[:3], ROWS[3:7], ROWS[7:]
SUMS = "333,124,153.1"
MEANS = "37,13.8,17.01"
SUMS_BY_REGION = "100,44,41.2", "153,55,72.6", "80,25,39.3"


def subtotalled(*labels, above=False):
    """Return the rows with a subtotal for each region, under these labels."""
    lines = []
    for rows, label, sums in zip((NORTH, SOUTH, WEST), labels, SUMS_BY_REGION, strict=True):
        subtotal = f"{label},{sums}"
        lines += [subtotal, *rows] if above else [*rows, subtotal]
    return lines


FORMS = {
    "named": [*ROWS, f"Overall,,,{SUMS}"],
    "named like the others": [*ROWS, f"West,Wales,2020,{SUMS}"],
    "in another language": [*ROWS, f"Kaikki,Kaikki,,{SUMS}"],
    "unnamed": [*ROWS, f",,,{SUMS}"],
    "named in a column of numbers": [*ROWS, f",,All years,{SUMS}"],
    "under the header": [f"All sites,,,{SUMS}", *ROWS],
    "at both ends": [f"Total,,,{SUMS}", *ROWS, f"Total,,,{SUMS}"],
    "sorted among the others": [*NORTH, f"Overall,,,{SUMS}", *SOUTH, *WEST],
    "a dash for what is no sum": [*ROWS, "Nation,,-,333,124,-"],
    "above a footnote": [*ROWS, f"Overall,,,{SUMS}", "", "Source: the registry"],
    "subtotals": subtotalled("North,Subtotal,", "South,Subtotal,", "West,Subtotal,"),
    "unnamed subtotals and a total": [*subtotalled(",,", ",,", ",,"), f",,,{SUMS}"],
    "subtotals named like the others": subtotalled("North,Fife,2020", "South,Kent,2020", "West,Avon,2020"),
    "subtotals above their groups": [f"All,,,{SUMS}", *subtotalled("North,,", "South,,", "West,,", above=True)],
    "two levels": [
        *subtotalled(",,", ",,", ",,")[:9],
        ",,,253,99,113.8",
        *WEST,
        f",,,{SUMS_BY_REGION[2]}",
        f",,,{SUMS_BY_REGION[2]}",
    ],
    "one subtotal": [*NORTH, *SOUTH, f"South,South total,,{SUMS_BY_REGION[1]}", *WEST],
    "subtotals gathered at the end": [*ROWS, *(f"{r},All,,{p}" for r, p in zip("NSW", SUMS_BY_REGION, strict=True))],
    "units": [",,year,n,n,(EUR)", *ROWS],
    "one unit": [",,,,,kg", *ROWS],
}

UNPROVED = {
    "rounded": [*ROWS, "Nation,,,333,125,153"],
    "one column": [*ROWS, ",,,,124,"],
    "with small counts withheld": [*ROWS, "Total,,,350,139,170.2"],
    "means": [*ROWS, f"Keskiarvo,,,{MEANS}"],
    "several": [*ROWS, f"Sum,,,{SUMS}", f"Mean,,,{MEANS}", "SD,,,13.6,6.3,8.4", "Suurin,,,58,25,31.6"],
    "means of groups": [
        *NORTH,
        "North,,,33.3,14.7,13.73",
        *SOUTH,
        "South,,,38.25,13.75,18.15",
        *WEST,
        "West,,,40,12.5,19.65",
    ],
    "a footer of statistics": [*ROWS, "Median,,,36,13,15.5", "Min,,,19,6,7.3", "Max,,,58,25,31.6"],
    "numbered columns": ["1,2,3,4,5,6", *ROWS],
    "descriptions": ["Health region,Name of town,Year of report,Staffed beds,New cases,Cost in all", *ROWS],
}


def read(tmp_path, lines, **keywords):
    (tmp_path / "t.csv").write_text("\n".join(lines))
    return read_table(tmp_path / "t.csv", **keywords)


@pytest.mark.parametrize("form", FORMS)
def test_only_the_observations_are_left(tmp_path, form):
    table = read(tmp_path, [HEADER, *FORMS[form]])
    pd.testing.assert_frame_equal(table.frame, WARDS)
    assert "left out" in table.notes_for_terminal()[0]
    assert table.row(8) == f"row {FORMS[form].index(ROWS[8]) + 2}"


@pytest.mark.parametrize("form", UNPROVED)
def test_what_arithmetic_does_not_prove_is_asked_about(tmp_path, form):
    with pytest.raises(wb.InputError, match=r"Rows? \d+.* of t.csv.* may be .* keep_row"):
        read(tmp_path, [HEADER, *UNPROVED[form]])


def test_the_totals_that_were_left_out_are_counted(tmp_path):
    assert read(tmp_path, [HEADER, *ROWS]).totals_left_out == 0
    assert read(tmp_path, [HEADER, *FORMS["unnamed subtotals and a total"]]).totals_left_out == 4


def test_the_margins_of_a_pivot_table_are_left_out():
    pivot = WARDS.pivot_table(["beds", "cases"], "town", aggfunc="sum", margins=True, margins_name="Kaikki")
    for frame in (pivot, pivot.reset_index()):
        assert as_table(frame).frame["beds"].tolist() == WARDS["beds"].tolist()


def test_a_row_that_may_be_a_total_is_asked_about_and_can_be_kept(tmp_path):
    lines = ["operation,days", "Partial,4.5", "Revision,9.1", "Resurfacing,3.8", "Total,6.2"]
    with pytest.raises(wb.InputError, match=r"Row 5 of t.csv \('Total'\) may be .* keep_row"):
        read(tmp_path, lines)
    table = read(tmp_path, [f"{lines[0]},keep_row", *(f"{line}," for line in lines[1:-1]), f"{lines[-1]},yes"])
    assert table.frame.to_dict("list") == {
        "operation": [line.split(",")[0] for line in lines[1:]],
        "days": [4.5, 9.1, 3.8, 6.2],
    }


@pytest.mark.parametrize(
    "lines",
    [
        ["x,y", "1,2", "2,4", "3,6"],
        ["x,y", "1,0", "0,1", "1,1"],
        ["dose,dead", "10,1", "20,4", "30,5"],
        ["dose,y", *(f"{2**i},{i % 3}" for i in range(12))],
        ["a,b,c", "-1,-1,5.1", "1,-1,7.3", "-1,1,4.2", "1,1,9.4", "0,0,6.5"],
        ["knee,days", "Partial,4", "Total,6", "Partial,3", "Total,7"],
        ["x,y", "unknown,unknown", "1,5", "2,3", "4,4"],
        ["x,y", "1e308,1", "1e308,2", "-1e308,5", "1e308,inf"],
        ["arm,lead", "control,ND", "low,5", "high,3"],
        ["arm,lead", "control,NS", "low,5", "high,3"],
        ["operation,events,n", "Partial,6,110", "Total,31,450", "Wedge,2,75", "Proximal,9,90"],
        [HEADER, *ROWS, "West,Neath,2021,44,10,17.0111111"],  # an imputed mean
    ],
)
def test_an_observation_that_agrees_by_chance_is_kept(tmp_path, lines):
    assert len(read(tmp_path, lines).frame) == len(lines) - 1


def test_a_row_of_zeros_above_a_total_is_kept(tmp_path):
    assert len(read(tmp_path, ["site,cases", "S1,5314", "S2,0", "S3,6127", "Unknown,0", "Total,11441"]).frame) == 4


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_simulated_tables_lose_no_observation_and_seldom_keep_a_total(kind):
    counts = outcomes(kind, 100)
    assert counts["lost an observation"] == 0
    assert counts["kept a total"] <= (2 if "name" in kind else 0)  # a few small counts prove nothing
    if kind == "observations":
        assert counts["asked"] == 0


@pytest.mark.parametrize(
    "rows", [["Partial,6,110", "Subtotal,15,320", "Total,31,450"], ["A,1,10", "B,2,20", "Total,3,30"]]
)
def test_a_total_gastrectomy_is_not_left_out(tmp_path, rows):
    with pytest.raises(wb.InputError, match=r"Total'\) may be"):
        read(tmp_path, ["operation,events,patients", *rows])


def test_a_first_row_of_words_is_asked_about_and_can_be_kept(tmp_path):
    rows = ["control,ND", "1,0.4", "2,0.9", "5,2.2"]
    with pytest.raises(wb.InputError, match=r"Row 2 of t.csv \('control' and 'ND'\) may be a second row of the header"):
        read(tmp_path, ["dose,lead", *rows])
    assert len(read(tmp_path, ["dose,lead,keep_row", f"{rows[0]},yes", *rows[1:]]).frame) == 4


def test_a_last_row_with_few_values_is_no_footnote(tmp_path):
    assert len(read(tmp_path, ["id,a,b,c", "P1,4,5,6", "P2,7,3,2", "", "P3,9,,"]).frame) == 3


def test_an_average_patient_is_predicted_for(tmp_path):
    lines = [HEADER, *ROWS, f",,,{MEANS}"]
    assert len(read(tmp_path, lines, new_rows=True).frame) == 10
    assert len(read(tmp_path, [HEADER, *FORMS["named"]], new_rows=True).frame) == 9


@pytest.mark.parametrize("upper", ["id,Before,,After,", "id,Before,Before,After,After"])
def test_a_header_of_two_rows_names_each_column_once(tmp_path, upper):
    frame = read(tmp_path, [upper, ",sbp,dbp,sbp,dbp", "1,140,90,131,85", "2,152,95,150,88", "3,128,80,120,82"]).frame
    assert list(frame) == ["id", "Before sbp", "Before dbp", "After sbp", "After dbp"]
    assert frame["After sbp"].tolist() == [131, 150, 120]


@pytest.mark.parametrize("label", ["Total", "Persons"])
def test_a_level_that_sums_the_others_is_left_out_wherever_it_is_sorted(label):
    rng = np.random.default_rng(0)
    parts = pd.DataFrame({"year": np.tile(np.arange(2010, 2020), 2), "sex": np.repeat(["F", "Z"], 10)})
    parts = parts.assign(people=rng.integers(400_000, 600_000, 20), deaths=rng.poisson(150, 20))
    sums = parts.groupby("year", as_index=False)[["people", "deaths"]].sum().assign(sex=label)
    table = pd.concat([parts, sums], ignore_index=True).sort_values("sex", kind="stable")
    assert list(as_table(table).frame.deaths) == list(parts.deaths)


def test_a_control_arm_as_large_as_the_others_together_stays():
    table = pd.DataFrame({"arm": np.repeat(["control", "a", "b"], 6), "n": np.repeat([100, 50, 50], 6)})
    assert len(as_table(table.assign(deaths=np.random.default_rng(0).binomial(table.n, 0.2))).frame) == 18


@pytest.mark.parametrize("deaths", [26, 30])
def test_a_combined_arm_is_never_dropped_unasked(tmp_path, deaths):
    with pytest.raises(wb.InputError, match="keep_row"):
        read(tmp_path, ["arm,deaths,n", "Control,5,50", "Drug A,12,50", "Drug B,9,50", f"Combined,{deaths},50"])


ANSWERS = ["A,no", "B,yes", "B,no"] * 4


def test_descriptions_above_columns_of_labels_are_asked_about(tmp_path):
    with pytest.raises(wb.InputError, match=r"Row 2 .* second row of the header"):
        read(tmp_path, ["arm,died", "Treatment arm,Died in hospital", *ANSWERS])


def test_the_header_rows_of_qualtrics_are_left_out(tmp_path):
    identifiers = '"{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"'
    from_file = read(tmp_path, ["Q1,Q2", "Arm,Died?", identifiers, *ANSWERS])
    for table in (from_file, as_table(pd.read_csv(tmp_path / "t.csv"))):
        assert (table.frame.Q1 + "," + table.frame.Q2).tolist() == ANSWERS
    # Its workbooks have the questions alone.
    lines = ["ResponseId,UserLanguage,Q1,Q2", "Response ID,User Language,Arm,Died?"]
    assert len(read(tmp_path, lines + [f"R_{i},EN,{row}" for i, row in enumerate(ANSWERS)]).frame) == len(ANSWERS)


def test_matched_controls_whose_numbers_equal_the_cases_are_not_deleted():
    counts = {"n": [412, 377, 590, 263, 1642], "men": [231, 254, 318, 149, 952], "smokers": [300, 341, 560, 221, 655]}
    with pytest.raises(wb.InputError, match="keep_row"):
        as_table(pd.DataFrame({"group": ["adeno", "squamous", "small", "large", "control"], **counts}))


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_lack_a_label_in_a_wide_table_are_no_subtotals(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(0, 4, (300, 25))).add_prefix("item")
    frame["smoker"] = rng.choice(["never", "ever", None], 300)
    assert len(as_table(frame).frame) == 300
