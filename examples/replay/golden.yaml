- id: delivery
  input: How much does delivery cost?
  expected: {regex: '\b(7|seven)\b'}
- id: returns
  input: For how many days are returns accepted?
  expected: {regex: '\b(30|thirty)\b'}
- id: warranty
  input: How long does the warranty last?
  expected: {regex: '\b(5|five)\b'}
- id: opening
  input: When does the shop open?
  expected: {regex: '\b(9|nine)'}
