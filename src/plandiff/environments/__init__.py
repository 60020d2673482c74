"""The interpreters that the sides run in: releases, locks, builds and the cache."""
