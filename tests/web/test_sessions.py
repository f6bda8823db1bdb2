"""Finding any session, paging through a finding's, and making cases of them."""



from tests.builders import call, criterion, says, user, write_lines, write_standard

TALKS = {
    "a/b": [user('Die Straße, "ΟΔΟΣ" İstanbul'), says("100% sure")],
    "hasty": [
        user("Refund me, I am kim@example.org"),
        call("refund", result='{"price": 19.90, "to": "\\u00c9va"}'),
        says(),
    ],
    "plain": [user("ПРИВЕТ 1000 a_b"), says()],
}


def observe(dlc, talks):
    write_standard([criterion("no-refund", {"forbid": {"tool": "refund"}})])
    lines = [
        {"session": name, "user": f"u-{at}", "started": f"2026-01-01T{at // 60:02}:{at % 60:02}:00Z", "steps": steps}
        for at, (name, steps) in enumerate(talks.items())
    ]
    write_lines("night.jsonl", lines)
    dlc("observe", "standard", "--source", "night.jsonl")


def test_search_and_filters(dlc):
    observe(dlc, TALKS)
    searches = {"A/B": "a/b", "u-1": "hasty", "STRASSE": "a/b", '"οδος"': "a/b", "istanbul": "a/b", "привет": "plain"}
    searches |= {"100%": "a/b", "_": "plain", "éva": "hasty", "me refund": "hasty"}
    searches |= dict.fromkeys(("kind", "assistant", "price", "' OR 1=1", "(.*", "\\"), "")
    expected = {f"--search={text}": names for text, names in searches.items()}
    expected |= {"--user=u-2": "plain", "--verdict=fail": "hasty", "--verdict=pass": "plain a/b", "--limit=1": "plain"}
    expected |= {"--day=2026-01-01": "plain hasty a/b", "--day=2026-01-02": "", "--intent=x": "", "--version=x": ""}
    found = {option: dlc("sessions", "standard", option, "--json").json["sessions"] for option in expected}
    assert {option: " ".join(one["session"] for one in rows) for option, rows in found.items()} == expected


def test_the_page_finds_sessions_and_explains_a_bad_filter(dlc, web):
    observe(dlc, TALKS)
    client = web()
    assert 'href="/sessions/a%2Fb"' in client.get("/sessions?search=sure").text
    assert "is not a day" in client.get("/sessions?day=soon").text
    assert "search=sure" in client.get("/queue?q=sure").text
