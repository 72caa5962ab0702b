version: v2
modules:
  - path: proto
lint:
  use: [STANDARD, COMMENTS]
  # Enum values that need more than their name have a comment.
  except: [COMMENT_ENUM_VALUE]
breaking:
  use: [FILE]
