// Where the keyboard's focus goes.

/** When the focused control vanishes or is disabled, the nearest `data-takes-focus` gets the focus. */
export function keepFocus(root: Element): void {
  let path: Element[] = [];
  root.addEventListener("focusin", (event) => {
    path = event.composedPath().filter((it) => it instanceof Element);
  });
  root.addEventListener("pointerdown", () => {
    path = [];
  });
  const recover = () => {
    const [focused] = path;
    if (!focused || (focused.isConnected && !focused.matches(":disabled"))) return;
    for (const ancestor of path.filter((it) => it.isConnected)) {
      const heir = ancestor.querySelector<HTMLElement>("[data-takes-focus]");
      if (heir) return heir.focus({ preventScroll: true });
    }
  };
  const changes = { childList: true, subtree: true, attributeFilter: ["disabled"] };
  new MutationObserver(recover).observe(root, changes);
}

/** Moves the focus among the buttons of a list that is one stop for Tab. Returns the button that gets it. */
export function moveFocus(event: KeyboardEvent): HTMLButtonElement | undefined {
  const buttons = [...(event.currentTarget as Element).querySelectorAll("button")];
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  const next = step && buttons[buttons.indexOf(event.target as HTMLButtonElement) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
  return next;
}
