// Text only ever becomes a text node here, so a client's key cannot become markup.

export type Content = Node | string;

export function byId<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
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

export function table(headings: string[], rows: Content[][]): HTMLTableElement {
  const row = (tag: 'th' | 'td', cells: Content[]): Node =>
    element('tr', '', ...cells.map((cell) => element(tag, 'cell', cell)));
  return element('table', '', row('th', headings), ...rows.map((cells) => row('td', cells)));
}

/** A label, a figure, and under them a bar that is `share` full. */
export function barRow(tone: string, label: Content, figure: Content, share: number): HTMLElement {
  const bar = element('div', `bar ${tone}`);
  bar.style.setProperty('--share', `${Math.round(100 * Math.min(1, share))}%`);
  return element('div', 'row', element('span', '', label), element('span', '', figure), bar);
}

/** Replaces the content, unless it is the same or is being pressed, when a refresh would cost a focus or a click. */
export function fill(container: HTMLElement, content: Node[]): void {
  const { childNodes } = container;
  const isSame = content.length === childNodes.length && content.every((node, i) => node.isEqualNode(childNodes[i]));
  if (isSame || container.querySelector(':active')) return;
  const controls = (): HTMLElement[] => [...container.querySelectorAll<HTMLElement>('a, button')];
  const focused = controls().indexOf(document.activeElement as HTMLElement);
  container.replaceChildren(...content);
  controls()[focused]?.focus({ preventScroll: true });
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
