"""The version of the package. The stored format has a version of its own."""

VERSION = "0.3.0"
