scenario: second
golden_review:
  status: approved
  author: author
  added: '2027-01-01'
  reviewer: reviewer
  date: '2027-01-01'
  content: f2d9e8a86227
