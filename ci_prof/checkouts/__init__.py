"""The source trees of the two sides: the user's own, and a git worktree of the base."""
