"""The release number. A test keeps metadata.txt in step with it."""

VERSION = "0.3.0"
