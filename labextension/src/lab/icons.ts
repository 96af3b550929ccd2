import { LabIcon } from '@jupyterlab/ui-components';

function icon(name: string, path: string): LabIcon {
  const svgstr = `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24"><path class="jp-icon3 jp-icon-selectable" fill="#616161" fill-rule="evenodd" d="${path}"/></svg>`;
  return new LabIcon({ name: `nbflow:${name}`, svgstr });
}

export const dagIcon = icon(
  'dag',
  'M1 9h7v6H1zM16 2h7v6h-7zM16 16h7v6h-7zM8 11h3V4h5v2h-3v12h3v2h-5v-7H8z'
);
export const taskIcon = icon(
  'task',
  'M12 2a10 10 0 1 0 0 20 10 10 0 0 0 0-20zm0 2a8 8 0 1 1 0 16 8 8 0 0 1 0-16zm4.3 4.3 1.4 1.4-7.2 7.2-4.2-4.2 1.4-1.4 2.8 2.8z'
);
