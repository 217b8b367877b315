validators:
  dates:
    use: timestamp
    tools: [feishu_bitable_*]
    with: {fields: [fields.date]}
