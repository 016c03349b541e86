import { LoaderCircle, type LucideIcon } from "lucide-react";
import { type ReactNode, useState } from "react";
import { isRepeated, type Order, useOrder } from "../api/orders";
import { Dialog } from "../parts/Dialog";
import { Failure } from "../parts/Notice";

interface Props {
  icon: LucideIcon;
  label: string;
  look?: "primary" | "icon";
  disabled?: boolean;
  order: Order;
  /** A dialog comes first. Its fields join the order's body. */
  ask?: { title: string; action: string; danger?: boolean; content: ReactNode };
}

function withFields(order: Order, fields: FormData): Order {
  const filled = [...fields]
    .filter(([, value]) => value !== "")
    .map(([name, value]) => [name, value === "on" || value]);
  return { ...order, body: { ...("body" in order && order.body), ...(Object.fromEntries(filled) as object) } } as Order;
}

export function OrderButton({ icon: Icon, label, look, disabled, order, ask }: Props): ReactNode {
  const { mutate, error, reset, isPending } = useOrder();
  const [isAsking, setAsking] = useState(false);
  const click = (): void => {
    if (ask) setAsking(true);
    else if (!isRepeated(order)) mutate(order);
  };
  return (
    <>
      <button
        className={look}
        disabled={disabled}
        aria-label={label}
        title={look === "icon" ? label : undefined}
        onClick={click}
      >
        {isPending ? <LoaderCircle className="spin" /> : <Icon />}
        {look !== "icon" && label}
      </button>
      {ask && isAsking && (
        <Dialog
          title={ask.title}
          action={ask.action}
          danger={ask.danger}
          onSubmit={(fields) => mutate(withFields(order, fields))}
          onClose={() => setAsking(false)}
        >
          {ask.content}
        </Dialog>
      )}
      {error && (
        <Dialog title={`${label}: that did not work`} onClose={reset}>
          <Failure error={error} />
        </Dialog>
      )}
    </>
  );
}
