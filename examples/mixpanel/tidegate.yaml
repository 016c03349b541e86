# Mixpanel's raw event export, loaded in two ways. docs/windows.md compares them.
#
#   export MIXPANEL_USER=... MIXPANEL_SECRET=... MIXPANEL_PROJECT_ID=... MIXPANEL_START=2026-01-01
#   tidegate run by_bookmark
#   tidegate run daily
#
# The zone in which Mixpanel reads from_date and to_date: UTC for a project made since 2023, and else the project's.
timezone: UTC
