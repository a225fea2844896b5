"""What formrelay is compared with. Both pass a body on as it came: they check, build, sign, log and order nothing."""
