import re

from tests.support import data_branch, records

HOSTILE = "<script>alert(1)</script>"


def test_history_follows_a_renamed_case_through_a_step_and_a_break(repository, tmp_path):
    repository.commit({"ci_prof.yaml": "models: {new: {pte: m.pte, formerly: m}}"})
    assert "There are no stored runs" in repository.run("history", code=0).stdout
    updated = records.ENVIRONMENT.replace(os=HOSTILE)

    def run(day):
        side = records.side(str(day >= 5), records.launches(1e6 if day < 5 else 1.3e6 if day < 10 else 2e6))
        where = updated if day >= 10 else records.ENVIRONMENT
        return data_branch.contents(f"{day:x}" * 40, day, side, case="m" if day < 7 else "new", environment=where)

    data_branch.store(repository, *map(run, range(14)))
    (case,) = repository.run("history", "--json", code=0).json["cases"]
    assert (case["id"], len(case["runs"])) == ("new", 14)
    assert [(step["bad"][0], round(step["change_pct"])) for step in case["steps"]] == [("5", 30)]
    assert case["breaks"] == [{"commit": "a" * 40, "what": f"new OS {HOSTILE}"}]

    said = repository.run("history", "--html", tmp_path / "site", code=0).stdout
    assert re.search(r"4444444\.\.5555555 +worse +latency \+30.0%", said)
    pages = "".join((tmp_path / "site" / name).read_text() for name in ("index.html", "cases/new.html"))
    assert "latency +30.0%" in pages
    assert not re.search(r"<script|https?:|src=", pages)

    (tmp_path / "index.html").write_text("Mine")
    assert "would be overwritten" in repository.run("history", "--html", tmp_path, code=2).stderr
