# The baseline that every agent in the company includes.
validators:
  secrets: {use: secrets}
  cards: {use: pii, with: {kinds: [card, iban]}}
  loops: {use: limit, with: {repeats: 5}}
