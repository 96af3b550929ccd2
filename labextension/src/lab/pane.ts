import { Signal } from '@lumino/signaling';
import { Widget, type Title } from '@lumino/widgets';

/** An empty place in Lab's layout, which the views fill once they have loaded. */
export class Pane extends Widget {
  readonly shown = new Signal<this, void>(this);
  /** The arguments that open it again after a reload. */
  address: { folder?: string; dag_id?: string } = {};

  constructor(
    id: string,
    title: Partial<Pick<Title<Widget>, 'icon' | 'label' | 'caption' | 'closable'>>
  ) {
    super();
    this.id = id;
    this.node.tabIndex = -1;
    this.addClass('nbf-pane');
    Object.assign(this.title, title);
  }

  protected onAfterShow(): void {
    this.shown.emit();
  }

  protected onAfterAttach(): void {
    if (this.isVisible) this.shown.emit();
  }

  protected onActivateRequest(): void {
    if (!this.node.contains(document.activeElement)) this.node.focus();
  }

  protected onCloseRequest(): void {
    this.dispose();
  }
}
