version: v1
directories:
  - proto
