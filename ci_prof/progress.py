"""How the stages say what they are doing. The command line decides how that is shown."""

import logging

logger = logging.getLogger("ci_prof")


def step(text: str) -> None:
    """A new piece of work has begun."""
    logger.info(text)


def tick(text: str) -> None:
    """The current piece of work has advanced."""
    logger.debug(text)


def warn(text: str) -> None:
    logger.warning(text)
