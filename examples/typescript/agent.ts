// A shop's agent. `npm run agent` serves it.

import { serve } from "./serve.js";

serve(Number(process.env.AGENT_PORT ?? 8400), "You work in a shop.", {
  order_status: {
    description: "Say where an order is.",
    parameters: { type: "object", properties: { order: { type: "string" } }, required: ["order"] },
    run: async ({ order }) => `Order ${order} has been shipped.`,
  },
});
