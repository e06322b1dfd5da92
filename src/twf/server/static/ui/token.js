// Asks for the server's token, and trades it for a cookie.
import { post } from "../core/api.js";
import { fill, h } from "../core/dom.js";
import { refreshStatus, status } from "../core/status.js";
import { state } from "./states.js";
import { attempt } from "./toast.js";

export async function useTokenInAddress() {
  if (!location.hash.startsWith("#token=")) return;
  const token = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("token");
  history.replaceState(null, "", location.pathname);
  await attempt(() => post("session", { token }));
  await refreshStatus();
}

export function showTokenForm(root) {
  const input = h("input", {
    type: "password",
    required: true,
    placeholder: "Token",
    "aria-label": "Token",
    autocomplete: "off",
  });
  const problem = h("p.problem", { role: "alert" });

  async function onsubmit(event) {
    event.preventDefault();
    try {
      await post("session", { token: input.value.trim() });
      await refreshStatus();
      if (status.locked)
        problem.textContent = "The token is right, but this browser refuses the cookie that keeps you signed in.";
    } catch (error) {
      problem.textContent = error.status === 401 ? "That is not the right token." : error.message;
      input.select();
    }
  }

  const form = h("form.token", { onsubmit }, input, h("button.button.primary", "Open"), problem);
  fill(
    root,
    state({ icon: "lock", title: "This model needs a token", text: "Whoever started the server chose it." }, form),
  );
  input.focus();
}
