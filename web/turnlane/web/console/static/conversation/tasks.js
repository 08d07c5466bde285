// The tree of a session's delegated tasks, and the way up from a child session.

import { link } from "../address.js";
import { h } from "../dom.js";
import { when } from "../format.js";
import { needs } from "../roles.js";
import { action } from "../widgets/controls.js";
import { badge } from "../widgets/notices.js";

const SHOWN_ENDED = 5;
const WAITS_FOR = {
  approval: "waits for an approval",
  unknown_call: "waits until an unknown call is resolved",
  person: "waits for a person's reply",
  schedule: "waits for a schedule",
  task: "waits for its own tasks",
};

async function tasksBelow(api, id) {
  const { data } = await api.get("/tasks", { session_id: id });
  const shown = data.filter((task, place) => place < SHOWN_ENDED || task.status === "running");
  return Promise.all(shown.map(async (task) => ({ ...task, below: task.subtasks ? await tasksBelow(api, task.id) : [] })));
}

/** `own` is the task that this session does, if it is a child. */
export async function loadTasks(api, id) {
  const own = id.startsWith("task_")
    && await api.get(`/tasks/${encodeURIComponent(id)}`).catch((error) => error.status !== 404 && Promise.reject(error));
  return { own, below: await tasksBelow(api, id) };
}

export function drawTasks(api, { own, below }, refresh) {
  const cancel = (task) => task.status === "running"
    && needs("support", action("Cancel", () => api.send("POST", `/tasks/${task.id}/cancel`).then(refresh), "small"));
  const tree = (tasks) => tasks.length > 0 && h("ul.tasks", tasks.map((task) => h("li",
    h("p", badge(task.status), " ", h("a", { href: link("sessions", task.id) }, task.agent), " ", cancel(task)),
    h("p.quiet", WAITS_FOR[task.waiting_for] ?? when(task.finished_at ?? task.created_at)),
    tree(task.below))));
  return Boolean(own || below.length) && h("section", h("h2", "Tasks"),
    own && h("p", badge(own.status), " This is a task of ", h("a", { href: link("sessions", own.session_id) }, own.session_id),
      ". Its last reply goes to that session's agent, and no customer sees it. ", cancel(own)),
    tree(below));
}
