// Key presses that are not meant as shortcuts: a repeated Enter, and a label that is typed outside its box.

const DOUBLE_PRESS_MS = 400;
const TYPING_PAUSE_MS = 1500;

/** A held or doubled Enter counts once, wherever the focus is. */
export function dropRepeatedEnter() {
  let pressedAt = -Infinity;
  const filter = (event) => {
    const isEnter = event.key === "Enter";
    if (isEnter && (event.repeat || event.timeStamp - pressedAt < DOUBLE_PRESS_MS)) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
    pressedAt = isEnter ? event.timeStamp : -Infinity;
  };
  for (const type of ["keydown", "pointerdown"]) addEventListener(type, filter, true);
}

/**
 * A run of keys is a label once it has a letter that is none of the `shortcuts`, or three different letters and then
 * Enter or a separator. `snapshot()` gives a function that undoes the shortcuts that its first letters ran.
 */
export function redirectTyping(palette, shortcuts, snapshot) {
  let run = null;
  const follow = (event) => {
    const { key = "", timeStamp } = event;
    if (key === "Shift" || key === "CapsLock") return;
    const earlier = timeStamp - run?.at < TYPING_PAUSE_MS ? run : null;
    run = null;
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input[type=text]")) return;

    const isLetter = /^\p{L}$/u.test(key);
    const isWord = new Set(earlier?.text.match(/\p{L}/gu)).size >= 3;
    if (isLetter ? !shortcuts.includes(key.toLowerCase()) : isWord && /^(Enter|Backspace|\D)$/.test(key)) {
      event.stopPropagation(); // The key itself goes to the box, which now has the focus.
      earlier?.restore();
      palette.focus(earlier?.text ?? "");
      if (key === "Enter") palette.submit();
    } else if (isLetter || (earlier && /^\d$/.test(key))) {
      run = { text: (earlier?.text ?? "") + key, at: timeStamp, restore: earlier?.restore ?? snapshot() };
    }
  };
  for (const type of ["keydown", "pointerdown"]) addEventListener(type, follow, true);
}
