"""A flame graph of critical time, the difference between two, and the sampled Python stacks."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import streamlit as st

from tailgate_analysis.change import sides
from tailgate_analysis.profiles import (
    Choice,
    Frame,
    Profile,
    Stacks,
    all_requests,
    difference,
    load_stacks,
    one_request,
    perfetto,
    profile,
    slow_requests,
    slowest_requests,
    speedscope,
    stacks_of,
)
from tailgate_analysis.selection import Traffic
from tailgate_analysis.text import counted, nearest_name
from tailgate_analysis.traces import Waterfall
from tailgate_dashboard import controls
from tailgate_dashboard.drawing.flame import change_table, flame_graph, path_table
from tailgate_dashboard.drawing.markup import Content, Html, heading, join, link, muted, notice, tag
from tailgate_dashboard.drawing.profile_words import caveats, change_in_words, time_in_words
from tailgate_dashboard.drawing.sampled import sampled_stacks, stacks_heading
from tailgate_dashboard.pages.requests import listing_at, waterfall_at
from tailgate_dashboard.place import Place
from tailgate_dashboard.visit import Visit, draw, draw_title, simulated_chip

_OF = {"all": "All requests", "slow": "Slow requests"}
_NARROWING = {"status": "status", "over": "at least", "under": "at most"}
_ZOOMS = ("zoom", "frame", "stacks", "paths")
_PATHS_AT_FIRST = 8
_MOST_PATHS = 300


@dataclass(frozen=True)
class _Subject:
    """What is profiled. A comparison has a baseline; the rest is then about its candidate."""

    choice: Choice
    profile: Profile
    stacks: Stacks
    simulated: bool
    baseline: Profile | None = None
    request: Waterfall | None = None


def show(visit: Visit) -> None:
    place, snapshot = visit.place, visit.snapshot
    subject = _one_request(visit) if place["trace"] else _many_requests(visit)
    if subject is None:
        return
    graph, sampled = snapshot.keep(
        ("profile", place.but()), lambda: (_critical(visit, subject), _sampled(visit, subject))
    )
    draw(graph, sampled)
    _offer_downloads(place, subject)


def _one_request(visit: Visit) -> _Subject:
    place, waterfall = visit.place, waterfall_at(visit)
    request = waterfall.request
    ways = [
        link(place.to("requests", trace=place["trace"], span=place["span"]), "Its waterfall"),
        link(place.to("profile", action=request["action"]), "All requests of this action"),
    ]
    title = tag("h1", f"Profile of one request: {request['action']}")
    draw(
        tag("div.title", title, simulated_chip(request["simulated"]), tag("span.turn", ways)),
        muted(f"{request['started_at']:%Y-%m-%d %H:%M:%S} UTC · trace {request['trace_id']}"),
    )

    def load() -> _Subject:
        choice = one_request(visit.snapshot.traffic.source, request)
        found = stacks_of(waterfall)
        return _Subject(choice, profile(choice), found, request["simulated"], request=waterfall)

    return visit.snapshot.keep(("profiled", request["trace_id"], request["span_id"]), load)


def _many_requests(visit: Visit) -> _Subject | None:
    place, snapshot, traffic = visit.place, visit.snapshot, visit.snapshot.traffic
    before, after = _sides(visit)
    names = after.action_names
    if not names and before is None:
        draw_title(visit, "No requests to profile")
        return None
    action = place["action"] or next(iter(names), "")
    if before is None:
        draw_title(visit, f"Profile of {action}", action=action)
    else:
        title = tag("h1", f"Profile of {action}"), simulated_chip(after.scope.simulated)
        draw(tag("div.title", title), _side("From", before, action), _side("To", after, action))
    of = place.one_of("of", _OF)
    _show_controls(visit, action, names or traffic.action_names, of)
    if names and action not in names:
        nearest = nearest_name(action, names) or names[0]
        other = link(place.but(action=nearest), nearest)
        draw(notice("No request in this selection has that action. The nearest is", other))
        return None
    listing = replace(listing_at(place), action=action)

    def choose(side: Traffic) -> Choice:
        if of == "all":
            return all_requests(side, action, listing)
        # Two sides cut at the same budget would look alike, however far one had moved.
        return (slowest_requests if before else slow_requests)(side, action, listing)

    def load() -> _Subject:
        with ThreadPoolExecutor(2) as meanwhile:  # DuckDB lets go of the interpreter
            earlier = meanwhile.submit(lambda: profile(choose(before)) if before else None)
            choice = choose(after)
            found = meanwhile.submit(load_stacks, choice)
            return _Subject(
                choice, profile(choice), found.result(), after.scope.simulated, earlier.result()
            )

    subject = snapshot.keep(("profiled", listing, of, place["baseline"], place["candidate"]), load)
    if not subject.profile.requests or (subject.baseline and not subject.baseline.requests):
        words = "One side has no such request." if before else "No request matches."
        draw(notice(words, link(place.to("profile", action=action), "Profile them all")))
        return None
    return subject


def _side(word: str, side: Traffic, action: str) -> Html:
    scope = side.scope.of(action)
    return tag("div.muted", f"{word}: {scope.describe().removesuffix(' · simulated data')}")


def _sides(visit: Visit) -> tuple[Traffic | None, Traffic]:
    place, traffic = visit.place, visit.snapshot.traffic
    baseline, candidate = place["baseline"], place["candidate"]
    if not baseline or not candidate or baseline == candidate:
        return None, traffic
    return visit.snapshot.keep(
        ("profile sides", baseline, candidate),
        lambda: sides(traffic.source, traffic.selection, baseline, candidate),
    )


def _show_controls(visit: Visit, action: str, names: list[str], of: str) -> None:
    place = visit.place
    seen = visit.snapshot.traffic.scope.releases(action)
    with st.container(horizontal=True, vertical_alignment="center"):
        actions = {name: name for name in names}
        controls.choice("Action", "action", actions, width=260, current=action, clears=_ZOOMS)
        controls.switch("Requests", "of", _OF, of)
        if len(seen) > 1 or place["baseline"] or place["candidate"]:
            for name, word in (("baseline", "From"), ("candidate", "To")):
                options = {"": f"{word} release…"} | {r: f"{word} {r}" for r in reversed(seen)}
                controls.choice(name.capitalize(), name, options, width=190)
            if place["baseline"] and place["baseline"] != place["candidate"] and place["candidate"]:
                draw(link(place.but(baseline=None, candidate=None), "Stop comparing"))
            elif place["baseline"] or place["candidate"]:
                draw(muted("Choose two different releases."))
            else:
                draw(link(place.but(baseline=seen[-2], candidate=seen[-1]), "Compare the last two"))
    if narrowed := [f"{words} {place[key]}" for key, words in _NARROWING.items() if place[key]]:
        clear = link(place.but(**dict.fromkeys(_NARROWING)), "Clear")
        draw(muted(f"Only requests with {', '.join(narrowed)} · "), clear)


def _critical(visit: Visit, subject: _Subject) -> Html:
    place, palette, root = visit.place, visit.snapshot.palette, subject.profile.root

    def zoom(frame: Frame | None) -> str:
        return place.but(zoom=frame.id if frame else None)

    most = _MOST_PATHS if place["paths"] == "all" else _PATHS_AT_FIRST
    if subject.baseline:
        both = difference(subject.baseline.root, root)
        top = both.root.find(place["zoom"])
        paths = both.most_changed(top)
        names = place["baseline"] or "", place["candidate"] or ""
        answer = change_in_words(both, *names, is_slow=place["of"] == "slow")
        key = "▲ slower, ▼ faster. Width is the greater of the two times. Click to zoom."
        graph = flame_graph(top, palette, zoom, both)
        rows = change_table(paths[:most], both, palette, zoom)
    else:
        top = root.find(place["zoom"])
        paths, answer = (
            top.heaviest(),
            time_in_words(subject.choice, subject.profile, bool(subject.request)),
        )
        key = "Width is time on the critical path; a span stands above its calls. Click to zoom."
        graph, rows = flame_graph(top, palette, zoom), path_table(paths[:most], top, palette, zoom)
    words = f"Show {counted(min(len(paths), _MOST_PATHS), 'path')}"
    more = tag("a", words, href=place.but(paths="all"), data_stay="")
    return join(
        heading("Critical time", key),
        tag("p.gist", answer),
        graph,
        rows if paths else None,
        tag(
            "div.aside",
            more if most < min(len(paths), _MOST_PATHS) else None,
            _way_on(place, subject),
            muted(caveats(subject.baseline, subject.profile)),
        ),
    )


def _way_on(place: Place, subject: _Subject) -> Content:
    action, least = subject.choice.action, subject.choice.slow_from_ms
    if subject.baseline:
        pair = {name: place[name] for name in ("baseline", "candidate")}
        return link(place.to("regressions", action=action, **pair), "Is it more than noise? →")
    narrowing = {key: place[key] for key in _NARROWING} | (
        {"over": f"{least:f}ms"} if least else {}
    )
    href = place.to("requests", action=action, **narrowing)
    return None if subject.request else link(href, "These requests →")


def _sampled(visit: Visit, subject: _Subject) -> Html:
    place, found = visit.place, subject.stacks
    release = place["candidate"] if subject.baseline else None
    title = stacks_heading(subject.simulated and bool(found.sampled), release)
    if not found.sampled:
        where = "the newest of these requests" if found.is_part else "here"
        words = f"None were sampled {'in ' * found.is_part}{where}. With "
        how = "`tailgate.init(profile=True)`, the SDK samples each step that passes its budget."
        return join(title, notice(words + how))
    palette = visit.snapshot.palette
    return join(title, sampled_stacks(found, place["stacks"], place["frame"], palette, place.but))


def _offer_downloads(place: Place, subject: _Subject) -> None:
    title = subject.choice.action + " (simulated data)" * subject.simulated
    trees = {"Critical time, mean per request": subject.profile.root}
    if subject.baseline:
        trees = {
            f"Critical time in {place['baseline']}": subject.baseline.root,
            f"Critical time in {place['candidate']}": subject.profile.root,
        }
    trees |= {
        f"Stacks of {s.root.label.name}, mean per call": s.root for s in subject.stacks.sampled
    }
    files: dict[str, Callable[[], str]] = {
        "speedscope": partial(speedscope, title, trees),
        "Perfetto": partial(perfetto, title, trees, subject.request),
    }
    with st.container(horizontal=True):
        for tool, make in files.items():
            name, words = f"tailgate.{tool.lower()}.json", f"Download for {tool}"
            st.download_button(words, make, name, "application/json", on_click="ignore")
