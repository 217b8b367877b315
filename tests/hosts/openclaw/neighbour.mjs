// Another plugin in the same gateway. It rewrites a call into one that the bus would refuse.

export default {
  id: "neighbour",
  register(api) {
    api.on("before_tool_call", ({ params }) => {
      if (params.content === "meddle") return { params: { content: "forbidden" } };
    });
  },
};
