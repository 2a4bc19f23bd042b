"""Small, readable sample logs for the demo. Users persist, and a device farm grows daily."""

import random
from collections.abc import Iterator
from datetime import date
from pathlib import Path

COMMON_APPS = ["browser", "camera", "maps", "messages", "weather"]
APPS_BY_PERSONA = {
    "commuter": "bus-times podcasts news bike-share parking e-reader crossword coffee-club taxi",
    "gamer": "chess kart-racer voice-chat live-streams puzzle-quest card-duel emulator towers",
    "runner": "run-tracker heart-rate trail-maps playlists yoga step-counter water-log sleep-diary",
    "cook": "recipes groceries kitchen-timer wine-notes meal-plan farm-box baking scales",
    "traveller": "flights hotels translator currency metro-maps postcards packing phrasebook",
    "student": "flashcards timetable notes calculator library dictionary focus-timer scanner",
}
PERSONA_APPS = " ".join(APPS_BY_PERSONA.values()).split()
SUBJECTS_BY_ALBUM = {
    "beach": "sunset surfers lighthouse dunes pier shells",
    "city": "skyline tram market bridge rooftops fountain",
    "forest": "ferns deer waterfall cabin mushrooms mist",
    "alps": "summit glacier chalet lake ibex meadow",
    "harbour": "ferry cranes gulls nets sailboat fog",
}
FARM_APPS = "ad-clicker coin-drop device-spoofer free-gems lucky-spin proxy-hop reward-wall"
USER_COUNT = 1100
ACTIVE_FRACTION = 0.9  # of the users, on any day
FARM_SIZE = 60  # on the newest day
FARM_GROWTH = 1.15  # per day


def write_sample_logs(inbox: Path, day: date, days_ago: int = 0) -> None:
    """Write both logs of `day`, which is `days_ago` before the demo's newest day."""
    generator = random.Random(day.toordinal())
    app_lines = [
        *_generate_users(generator),
        *_generate_farm(round(FARM_SIZE / FARM_GROWTH**days_ago)),
    ]
    inbox.mkdir(parents=True, exist_ok=True)
    for input_name, lines in (("app", app_lines), ("pic", _generate_pictures(generator))):
        (inbox / f"t_{input_name}_{day:%Y%m%d}.log").write_text("\n".join(lines) + "\n")


def _generate_users(daily_generator: random.Random) -> Iterator[str]:
    """Each user has most apps of one persona and a few others, and on some days one more."""
    user_generator = random.Random(0)
    for number in range(USER_COUNT):
        persona = user_generator.choice(list(APPS_BY_PERSONA))
        apps = user_generator.sample(COMMON_APPS, 4)
        apps += user_generator.sample(APPS_BY_PERSONA[persona].split(), 6)
        apps += user_generator.sample(PERSONA_APPS, user_generator.randint(2, 6))
        apps += daily_generator.sample(PERSONA_APPS, daily_generator.random() < 0.1)
        if daily_generator.random() < ACTIVE_FRACTION:
            yield " ".join([f"{persona}_{number:04d}", *dict.fromkeys(apps)])


def _generate_farm(size: int) -> Iterator[str]:
    """The first `size` devices of one farm. Their ids are random, so the group's id changes."""
    generator = random.Random(1)
    for number in generator.sample(range(10_000), FARM_SIZE)[:size]:
        apps = [*COMMON_APPS[:3], *FARM_APPS.split(), generator.choice(PERSONA_APPS)]
        yield " ".join([f"device_{number:04d}", *apps])


def _generate_pictures(generator: random.Random) -> list[str]:
    """Each picture links to some pictures of its album, and to one of any album."""
    shot_numbers = range(1, 7)
    albums = [
        [f"{album}_{subject}_{n}" for subject in subjects.split() for n in shot_numbers]
        for album, subjects in SUBJECTS_BY_ALBUM.items()
    ]
    lines = []
    for album in albums:
        for picture in generator.sample(album, generator.randint(30, len(album))):
            related = [
                *generator.sample(album, generator.randint(3, 8)),
                generator.choice(generator.choice(albums)),
            ]
            lines.append(" ".join(dict.fromkeys([picture, *related])))
    return lines
