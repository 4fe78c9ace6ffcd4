"""Each typical mistake in what a student builds gets the hint that fits it."""

import pytest

from spraylab.teaching.task import UntouchedError, WrongError

ROCE = "transport: roce\nforwarding: ecmp\ncongestion: line-rate"
PLACE = "def place(flows: list[tuple[int, int]]) -> list[int]:"
BY_END = (
    PLACE + "\n    return [[f[{0}] for f in flows[:i]].count(g[{0}]) for i, g in enumerate(flows)]"
)
FIRST_FREE = f"""{PLACE}
    chosen = []
    for a, b in flows:
        taken = [s for s, flow in zip(chosen, flows) if flow[0] == a or flow[1] == b]
        chosen.append(min({{0, 1, 2, 3}} - set(taken), default=0))
    return chosen"""
AT_RANDOM = "self.paths.rng.choice(list(self.paths.by_ev.values()))"
LOSSES = "losses[tuple(copy[:2])]"
FIRST_WINDOW = "self.window = line.rate * line.base_rtt"
CHANGE = "self.window = min(self.limit, max(self.line.packet, self.window + by))"
CUT = "min(0.5, 0.75 * (delay - TARGET_US) / rtt)"
# For each lab's file: the task, an edit to the solution, and words of the hint.
MISTAKES = {
    ("1", "segments.py"): [
        ("hops", "int(usid[1:], 16)", "usid[1:].lstrip('0') or 0", "in a name decimal"),
        ("hops", 'if usid != "0000"', "", "ends at the first uSID that is zero"),
        ("hops", "locator[2:]", "locator[3:]", "a whole byte"),
        ("route", "{int(number):03x}", "{int(number):03}", "three hexadecimal digits"),
        ("shift", "*groups[:2], *groups[3:]", "*groups[1:]", "first 32 bits stay"),
        ("shift", 'return ":".join([*groups', '":".join([*groups', "end with a return"),
    ],
    ("2", "collisions.py"): [
        ("busiest", ", *down.values()", "", "coming down"),
        ("busiest", " if flow[0] != flow[2]", "", "stays under its leaf"),
        ("place", PLACE, BY_END.format(0), "links into each leaf"),
        ("place", PLACE, BY_END.format(1), "links out of each leaf"),
        ("place", PLACE, FIRST_FREE, "go back and change it"),
        ("place", PLACE, PLACE + "\n    return [1] * len(flows)", "both going up and coming down"),
        ("place", PLACE, PLACE + "\n    return range(len(flows))", "from 0 to 3"),
    ],
    ("2", "fixed.yaml"): [
        ("fixed", "pairs: 64", "pairs: 2", "With 2 queue pairs"),
        ("fixed", "nic: {queue_pairs: 64}", "selector: {name: flowlet, gap: 0}", "discarded"),
        ("fixed", "pairs: 64", "pairs: 1", "still one flow"),
        ("fixed", ROCE, "", "must stay roce"),
    ],
    ("3", "receivers.py"): [
        ("discarded", "psn > expected", "psn != expected", "copy of an old packet"),
        ("discarded", "expected += psn == expected", "expected = psn + 1", "until the gap"),
        ("sack", "return cumulative,", "return cumulative + 1,", "not the next expected"),
        ("sack", "while bitmap & 1", "if bitmap & 1", "When a gap is filled"),
        ("fast_retransmits", ">= 3", ">= 2", "not enough"),
        ("fast_retransmits", "list(dict.fromkeys(arrivals))", "arrivals", "count once"),
    ],
    ("4", "selector.py"): [
        (
            "healthy",
            "calm[self.turn % len(calm)]",
            "active[-1]",
            "use them all",
        ),
        ("healthy", "return calm[self.turn % len(calm)]", "return None", "sent no packet"),
        ("slow link", "calm[self.turn % len(calm)]", AT_RANDOM, "about its even share"),
        ("slow link", "= 50.0", "= 2.0", "Rest it for longer"),
        ("dead spine", "if silent:", "if False:", "retired no path"),
        ("dead spine", "self.paths.active[plane]", "list(self.paths.by_ev.values())", "afresh"),
    ],
    ("5", "failover.py"): [
        ("failover_us", LOSSES, "losses[0]", "each connection by itself"),
        ("failover_us", "copy[:2])]", "copy[:3])]", "slowest single packet"),
        ("failover_us", "return max(max(", "return min(max(", "Take the worst"),
        ("failover_us", "])]) > time", "])]) > 0", "needless resend"),
    ],
    ("5", "timers.yaml"): [
        ("silent spine", "15.5us", "30us", "but late"),
        ("silent spine", "15.5us", "8us", "no longer wait long enough"),
        ("incast", "35kB", "118kB", "full buffer of 118 kB"),
        ("incast", "15.5us", "12us", "sack_delay"),
        ("incast", "35kB", "9kB", "runs dry"),
    ],
    ("6", "tuned.yaml"): [
        ("tuned", "120kB", "2MB", "not allowed"),
        ("tuned", "last_hop_ecn: true", "trimming: false", "tells nobody"),
        ("tuned", "last_hop_ecn: true", "ecn_min: 5kB", "full port marked nothing"),
        ("tuned", "true", "true\n  ecn_min: 118kB\n  ecn_max: 119kB", "early enough"),
        ("steady", "120kB", "2MB", "not allowed"),
    ],
    ("6", "controller.py"): [
        ("alone", FIRST_WINDOW, "self.window = 8.0 * line.packet", "far too small"),
        ("alone", "1.25 * self.window", "self.window", "a little larger"),
        ("steady", CHANGE, "pass", "hardly shrink"),
        ("steady", CUT, "0", "cut sooner or harder"),
        ("steady", CUT, "0.95", "back off too far"),
        ("crowd", "self.change(-size)", "pass", "let every trim count"),
        ("leaving", "self.change(0.5 * size)", "self.change(size / 30)", "grow faster"),
    ],
    ("7", "credit.py"): [
        ("alone", "UNASKED = 140_000", "UNASKED = 20_000", "waits for credit"),
        ("crowd", "self.line.stop()", "pass", "more than the link can take"),
        ("crowd", "0.98 *", "1.5 *", "more than the link can take"),
        ("crowd", "0.98 *", "0.7 *", "falls idle"),
        ("crowd", "self.turns.pop(0)", "self.turns.pop()", "at the back"),
        ("crowd", "self.sent + self.line.backlog", "self.sent", "stopped for good"),
        ("lossy", "if self.line.backlog:", "if False:", "waits for ever"),
    ],
}


def check(work, task):
    return work.check(work.lab.tasks()[task], {})


@pytest.mark.parametrize(
    ("name", "file", "task", "old", "new", "words"),
    [
        pytest.param(*where, *own, id=f"{where[0]} {own[0]}: {own[3]}")
        for where, mistakes in MISTAKES.items()
        for own in mistakes
    ],
)
def test_a_typical_mistake_gets_its_own_hint(name, file, task, old, new, words, hand_in):
    with pytest.raises(WrongError, match=words):
        check(hand_in(name, (file, old, new)), task)


def test_a_controller_that_waits_for_marks_is_told_that_its_switch_makes_none(hand_in):
    on_marks = "controller.py", "delay < TARGET_US", "not marked"
    with pytest.raises(WrongError, match="your switch marked nothing"):
        check(hand_in("6", on_marks, ("tuned.yaml", "true", "false")), "steady")


def test_the_bundled_example_does_not_pass_lab_6(hand_in):
    work = hand_in("6")
    example = work.lab.folder.parents[1] / "plugins" / "congestion" / "aimd.py"
    (work.folder / "controller.py").write_bytes(example.read_bytes())
    with pytest.raises(WrongError, match="grow faster"):
        check(work, "leaving")


@pytest.mark.parametrize(
    ("name", "file", "task", "wrapper"),
    [
        ("1", "segments.py", "hops", "tuple({})"),
        ("1", "segments.py", "route", "IPv6Address({})"),
        ("3", "receivers.py", "sack", "list({})"),
        ("5", "failover.py", "failover_us", "round({}, 1)"),
    ],
)
def test_a_right_result_in_another_form_passes(name, file, task, wrapper, hand_in):
    work = hand_in(name)
    with (work.folder / file).open("a") as source:
        source.write(f"\nright = {task}\n{task} = lambda given: {wrapper.format('right(given)')}\n")
    assert check(work, task) is None


def test_a_function_is_untouched_whatever_else_in_its_file_has_changed(hand_in):
    work = hand_in("1")
    text = work.lab.render("starter/segments.py", "").replace("a switch has", "it has")
    text = "\ufeff# Mine\n" + text.replace("return address", "return address.upper()")
    (work.folder / "segments.py").write_text(text, encoding="utf-8", newline="\r\n")
    with pytest.raises(UntouchedError, match="It splits an address"):
        check(work, "hops")
    with pytest.raises(WrongError, match="first 32 bits stay"):
        check(work, "shift")
