import { LabIcon } from '@jupyterlab/ui-components';

function icon(name: string, path: string): LabIcon {
  const svgstr = `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24"><path class="jp-icon3 jp-icon-selectable" fill="#616161" fill-rule="evenodd" d="${path}"/></svg>`;
  return new LabIcon({ name: `nbflow:${name}`, svgstr });
}

export const dagIcon = icon(
  'dag',
  'M1 9h7v6H1zM16 2h7v6h-7zM16 16h7v6h-7zM8 11h3V4h5v2h-3v12h3v2h-5v-7H8z'
);
export const taskIcon = icon('task', 'M4 2h16v8H4zm2 2v4h12V4zM11 10h2v4h-2zM4 14h16v8H4z');
