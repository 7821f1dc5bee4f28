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
from tailgate_analysis.text import counted
from tailgate_analysis.traces import Waterfall
from tailgate_dashboard import ui
from tailgate_dashboard.markup import Content, Html, heading, join, link, muted, notice, tag
from tailgate_dashboard.pages.profile.sentences import (
    change_in_words,
    sample_caveats,
    time_in_words,
)
from tailgate_dashboard.pages.requests import (
    listing_at,
    offer_narrowing,
    offer_trace,
    started,
    waterfall_at,
)
from tailgate_dashboard.shell import Url, Visit, controls, draw, draw_nearest, draw_title

_OF = {"all": "All requests", "slow": "Slow requests"}
_NARROWING = ("status", "over", "under")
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
    url = visit.url
    subject = _one_request(visit) if url["trace"] else _many_requests(visit)
    if subject is None:
        return
    draw(visit.rendered(_critical, subject), visit.rendered(_sampled, subject))
    _offer_downloads(url, subject)


def _one_request(visit: Visit) -> _Subject | None:
    if not (waterfall := waterfall_at(visit)):
        return None
    url, request = visit.url, waterfall.request
    ways = [
        link(url.to("requests", trace=url["trace"], span=url["span"]), "Its waterfall"),
        link(url.to("profile", action=request["action"]), "All requests of this action"),
    ]
    title = f"Profile of one request: {request['action']}"
    draw(
        ui.page_title(title, ui.simulated_chip(request["simulated"]), tag("span.turn", ways)),
        started(visit, waterfall),
    )
    offer_trace()

    def load() -> _Subject:
        choice = one_request(visit.traffic.source, request)
        found = stacks_of(waterfall)
        return _Subject(choice, profile(choice), found, request["simulated"], request=waterfall)

    return visit.cached(("profiled", request["trace_id"], request["span_id"]), load)


def _many_requests(visit: Visit) -> _Subject | None:
    url, traffic = visit.url, visit.traffic
    before, after = _sides(visit)
    names = after.action_names
    if not names and before is None:
        draw_title(visit, "No requests to profile")
        return None
    action = visit.pinned("action", names[0]) if names else url["action"] or ""
    if before is None:
        draw_title(visit, f"Profile of {action}", action=action)
    else:
        title = ui.page_title(f"Profile of {action}", ui.simulated_chip(after.scope.simulated))
        draw(title, _side("From", before, action), _side("To", after, action))
    of = url.one_of("of", _OF)
    _show_controls(visit, action, names or traffic.action_names, of)
    if names and action not in names:
        draw_nearest(url, action, names)
        return None
    listing = replace(listing_at(url), action=action)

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

    subject = visit.cached(("profiled", listing, of, url["baseline"], url["candidate"]), load)
    if not subject.profile.requests or (subject.baseline and not subject.baseline.requests):
        words = "One side has no such request." if before else "No request matches."
        draw(notice(words, link(url.to("profile", action=action), "Profile them all")))
        return None
    return subject


def _side(word: str, side: Traffic, action: str) -> Html:
    scope = side.scope.of(action)
    return tag("div.muted", f"{word}: {scope.describe().removesuffix(' · simulated data')}")


def _sides(visit: Visit) -> tuple[Traffic | None, Traffic]:
    url, traffic = visit.url, visit.traffic
    baseline, candidate = url["baseline"], url["candidate"]
    if not baseline or not candidate or baseline == candidate:
        return None, traffic
    return visit.cached(
        ("profile sides", baseline, candidate),
        lambda: sides(traffic.source, traffic.selection, baseline, candidate),
    )


def _show_controls(visit: Visit, action: str, names: list[str], of: str) -> None:
    url = visit.url
    seen = visit.traffic.scope.releases(action)
    with st.container(horizontal=True, vertical_alignment="center"):
        controls.action(names, action, clears=_ZOOMS)
        controls.switch("Requests", "of", _OF, of)
        if len(seen) > 1 or url["baseline"] or url["candidate"]:
            for name, word in (("baseline", "From"), ("candidate", "To")):
                options = {"": f"{word} release…"} | {r: f"{word} {r}" for r in reversed(seen)}
                controls.choice(name.capitalize(), name, options, width=190)
            if url["baseline"] and url["baseline"] != url["candidate"] and url["candidate"]:
                draw(link(url.but(baseline=None, candidate=None), "Stop comparing"))
            elif url["baseline"] or url["candidate"]:
                draw(muted("Choose two different releases."))
            else:
                draw(link(url.but(baseline=seen[-2], candidate=seen[-1]), "Compare the last two"))
    with st.container(horizontal=True):
        offer_narrowing()


def _critical(visit: Visit, subject: _Subject) -> Html:
    url, palette, root = visit.url, visit.palette, subject.profile.root

    def zoom(frame: Frame | None) -> str:
        return url.but(zoom=frame.id if frame else None)

    most = _MOST_PATHS if url["paths"] == "all" else _PATHS_AT_FIRST
    if subject.baseline:
        both = difference(subject.baseline.root, root)
        top = both.root.find(url["zoom"])
        paths = both.most_changed(top)
        names = url["baseline"] or "", url["candidate"] or ""
        answer = change_in_words(both, *names, is_slow=url["of"] == "slow")
        key = "▲ slower, ▼ faster. Width is the greater of the two times. Click to zoom."
        graph = ui.flame_graph(top, palette, zoom, both)
        rows = ui.change_table(paths[:most], both, palette, zoom)
    else:
        top = root.find(url["zoom"])
        paths = top.heaviest()
        answer = time_in_words(subject.choice, subject.profile, bool(subject.request))
        key = "Width is time on the critical path; a span stands above its calls. Click to zoom."
        graph, rows = (
            ui.flame_graph(top, palette, zoom),
            ui.path_table(paths[:most], top, palette, zoom),
        )
    words = f"Show {counted(min(len(paths), _MOST_PATHS), 'path')}"
    more = link(url.but(paths="all"), words, stay=True)
    return join(
        heading("Critical time", key),
        tag("p.lead", answer),
        graph,
        rows if paths else None,
        tag(
            "div.aside",
            more if most < min(len(paths), _MOST_PATHS) else None,
            _next_link(url, subject),
            muted(sample_caveats(subject.baseline, subject.profile)),
        ),
    )


def _next_link(url: Url, subject: _Subject) -> Content:
    action, least = subject.choice.action, subject.choice.slow_from_ms
    if subject.baseline:
        pair = {name: url[name] for name in ("baseline", "candidate")}
        return link(url.to("regressions", action=action, **pair), "Is it more than noise? →")
    narrowing = {key: url[key] for key in _NARROWING}
    if least:
        narrowing["over"] = f"{least:f}ms"
    href = url.to("requests", action=action, **narrowing)
    return None if subject.request else link(href, "These requests →")


def _sampled(visit: Visit, subject: _Subject) -> Html:
    url, found = visit.url, subject.stacks
    release = url["candidate"] if subject.baseline else None
    title = ui.stacks_heading(subject.simulated and bool(found.sampled), release)
    if not found.sampled:
        where = "in the newest of these requests" if found.is_part else "here"
        words = f"None were sampled {where}. With "
        how = "`tailgate.init(profile=True)`, the SDK samples each step that passes its budget."
        return join(title, notice(words + how))
    palette = visit.palette
    return join(title, ui.sampled_stacks(found, url["stacks"], url["frame"], palette, url.but))


def _offer_downloads(url: Url, subject: _Subject) -> None:
    title = subject.choice.action + (" (simulated data)" if subject.simulated else "")
    trees = {"Critical time, mean per request": subject.profile.root}
    if subject.baseline:
        trees = {
            f"Critical time in {url['baseline']}": subject.baseline.root,
            f"Critical time in {url['candidate']}": subject.profile.root,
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
