"""Writing a round's pages before the next begins: many rounds' at one checkpoint would stall Redis."""

from concurrent.futures import ThreadPoolExecutor

import structlog

from cohortd.errors import CohortdError
from cohortd_server.selection.state.population import Changes
from cohortd_server.store.redis.mirror import RedisMirror

_MIN_CLIENTS = 10_000  # with fewer, rounds share most of their pages and a checkpoint is cheap
_MAX_ROWS = 5_000
_WAIT_SECONDS = 0.005

_background = ThreadPoolExecutor(1, "pages")
_log = structlog.get_logger()


def after_round(mirror: RedisMirror, clients: int) -> None:
    """Returns at once. Whatever is not written now is left to the next checkpoint."""
    if clients >= _MIN_CLIENTS and mirror.probably_current:
        _background.submit(_try_writing, mirror)


def _try_writing(mirror: RedisMirror) -> None:
    try:
        _write(mirror)
    except CohortdError as error:
        _log.debug("paging_skipped", population=mirror.name, error=str(error))
    except Exception:
        _log.exception("paging_failed", population=mirror.name)


def _write(mirror: RedisMirror) -> None:
    if not mirror.lock.acquire(timeout=_WAIT_SECONDS):
        return
    try:
        if not mirror.probably_current:
            return
        state = mirror.state
        if state.checkpoint_due:
            mirror.commit(Changes())
            return
        changed = state.unpaged_rows()
        if not 0 < sum(map(len, changed.values())) <= _MAX_ROWS:
            return
        pages, sequence, token = state.encode_pages(mirror.keys, changed), state.sequence, state.token
    finally:
        mirror.lock.release()
    mirror.write_pages(state, pages, sequence, token)
