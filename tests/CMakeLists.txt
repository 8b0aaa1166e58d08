# One folder per module under test.
