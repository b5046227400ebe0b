// Text only ever becomes a text node here, so a client's key cannot become markup.

export type Content = Node | string;

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

export function field(formId: string, name: string): HTMLInputElement & HTMLSelectElement {
  return byId<HTMLFormElement>(formId).elements.namedItem(name) as HTMLInputElement & HTMLSelectElement;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...content: Content[]
): HTMLElementTagNameMap[Tag] {
  const created = document.createElement(tag);
  created.className = className;
  created.append(...content);
  return created;
}

export function button(className: string, content: Content, onClick: () => void): HTMLButtonElement {
  const created = element('button', className, content);
  created.addEventListener('click', onClick);
  return created;
}

export function setBadge(id: string, tone: string, text: string): void {
  Object.assign(byId(id), { className: `badge ${tone}`, textContent: text });
}

/** Says what a row is about, so that `fill` can tell it from the others. */
export function about(subject: unknown[], row: HTMLElement): HTMLElement {
  row.dataset.about = JSON.stringify(subject);
  return row;
}

/** A label, a figure, and under them a bar that is `share` full and a note. */
export function barRow(tone: string, label: Content, figure: Content, share: number, note?: string): HTMLElement {
  const bar = element('div', 'bar');
  bar.style.setProperty('--share', `${Math.round(100 * Math.min(1, share))}%`);
  const under = note === undefined ? '' : element('small', '', note);
  return element('div', `row ${tone}`, element('span', '', label), element('span', '', figure), bar, under);
}

/** A line of text, a smaller one under it, and at their side whatever is given. */
export function textRow(tone: string, text: Content, detail: string, ...side: Content[]): HTMLElement {
  const lines = element('div', '', element('p', '', text), element('small', '', detail));
  return element('div', `row line ${tone}`, lines, element('span', 'side', ...side));
}

const subjectOf = (row: HTMLElement): string => row.dataset.about ?? row.textContent ?? '';
const controlsOf = (row: Element): HTMLElement[] => [row as HTMLElement, ...row.querySelectorAll('button')];

/**
 * Shows `rows`. While the pointer or the keyboard is among them, each keeps its place: one that has gone is greyed out,
 * and new ones go last. So a click never lands on a row that the user did not aim at.
 */
export function fill(container: HTMLElement, rows: HTMLElement[]): void {
  if (container.querySelector(':active')) return;
  const isInUse = container.matches(':hover, :has(:focus-visible)');
  const old = [...container.children] as HTMLElement[];
  const wanted = new Map(rows.map((row) => [subjectOf(row), row]));
  const staysPut = isInUse && old.some((row) => row.dataset.about);
  const isSameOrder = old.length === rows.length && old.every((row, i) => subjectOf(row) === subjectOf(rows[i]));
  const focused = document.activeElement as HTMLElement;
  const focusedRow = old.find((row) => row.contains(focused));

  if (staysPut || isSameOrder) {
    for (const row of old) {
      const next = wanted.get(subjectOf(row));
      wanted.delete(subjectOf(row));
      if (!next) row.classList.add('gone');
      else if (!next.isEqualNode(row)) row.replaceWith(next);
    }
    container.append(...[...wanted.values()].slice(0, Math.max(0, rows.length - old.length)));
  } else container.replaceChildren(...rows);

  if (!focusedRow || focusedRow.isConnected) return;
  const successor = rows.find((row) => subjectOf(row) === subjectOf(focusedRow));
  if (successor) controlsOf(successor)[controlsOf(focusedRow).indexOf(focused)]?.focus({ preventScroll: true });
}

export function fillList(id: string, rows: HTMLElement[], whenEmpty: string): void {
  fill(byId(id), rows.length > 0 ? rows : [element('p', 'quiet', whenEmpty)]);
}

/** Sets a select's options, with `blank` as the label of `''`. It keeps what is chosen, if that is still there. */
export function offer(select: HTMLSelectElement, values: string[], blank: string): void {
  const { value, options } = select;
  if (String(Array.from(options, (option) => option.value)) === String(values) && options.length > 0) return;
  select.replaceChildren(
    ...values.map((each) => new Option(each || blank, each, false, each === value && each !== '')),
  );
}

/** Calls `handle` with the fields that are filled in, without their outer spaces. */
export function onSubmit(id: string, handle: (fields: Record<string, string>) => void): void {
  const form = byId<HTMLFormElement>(id);
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    const fields = Array.from(new FormData(form), ([name, value]) => [name, String(value).trim()]);
    handle(Object.fromEntries(fields.filter(([, value]) => value !== '')));
  });
}
