# The policy of the scenario that every framework and MCP client runs.
validators:
  small: {use: rule, tools: [pay], with: {deny: event.params.amount > 1000, message: pay at most 1000 at a time}}
  large: {use: approval, tools: [pay], when: event.params.amount > 100}
  finance: {use: approval, tools: [pay], when: "event.params.to == 'staff'", with: {approvers: [finance]}}
  two-a-session: {use: limit, tools: [pay], with: {calls: 2, per: 1h, by: [session]}}
  odd: {use: rule, tools: [pay], onError: warn, with: {deny: event.params.amount == 13, message: that is unlucky}}
  destinations: {use: provenance, with: {guard: {mail: [to]}, vouch: {lookup: [owner]}}}
  secrets: {use: secrets}
  personal: {use: pii, with: {kinds: [card]}}
plugins:
  entries:
    scenario: {load: ./plugin.py, hooks: {allowConversationAccess: true}}
