"""A progress bar for the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm


@contextmanager
def stage_bar() -> Iterator[Callable[[str, int, int], None]]:
    shown = None
    with tqdm(total=0, leave=False, disable=None, bar_format="{desc}: {percentage:3.0f}%|{bar}| {remaining}") as bar:

        def update(stage: str, done: int, total: int) -> None:
            nonlocal shown
            if (stage, total) != shown or done < bar.n:
                shown = stage, total
                bar.set_description_str(stage, refresh=False)
                bar.reset(total)
            bar.update(done - bar.n)

        yield update
