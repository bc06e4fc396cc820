scenario: second
golden_review:
  status: approved
  author: author
  added: '2026-12-31'
  reviewer: reviewer
  date: '2026-12-31'
  content: f2d9e8a86227
