import { type ReactNode, useEffect, useId, useRef } from "react";
import "./dialog.css";

interface Props {
  title: string;
  /** The button that goes ahead. With none, the dialog only tells something. */
  action?: string;
  danger?: boolean;
  onSubmit?: (fields: FormData) => void;
  onClose: () => void;
  children: ReactNode;
}

/** Open for as long as it is mounted. The browser keeps the focus inside, and closes it on Escape. */
export function Dialog({ title, action, danger, onSubmit, onClose, children }: Props): ReactNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          onSubmit?.(new FormData(event.currentTarget));
          dialog.current?.close();
        }}
      >
        <h2 id={heading}>{title}</h2>
        {children}
        <footer className="row">
          <button type="button" onClick={() => dialog.current?.close()}>
            Close
          </button>
          {action && <button className={danger ? "danger" : "primary"}>{action}</button>}
        </footer>
      </form>
    </dialog>
  );
}
