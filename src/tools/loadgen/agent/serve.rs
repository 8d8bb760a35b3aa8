//! An agent's side: it carries out the orders of one run. It opens no file and runs no command.

use std::io::{self, Stdout};
use std::sync::mpsc::{self, TryRecvError};
use std::thread;

use anyhow::{Context, Result, bail, ensure};

use super::{Order, Report, VERSION, receive, send};
use crate::tools::client::Options;
use crate::tools::loadgen::pacing;
use crate::tools::loadgen::pool::WorkerPool;
use crate::tools::loadgen::worker::Stopped;

/// Where `options` names no broker, it takes those of the run.
pub fn serve_as_agent(mut options: Options, cores: &[usize]) -> Result<()> {
    let (sender, orders) = mpsc::channel();
    thread::spawn(move || {
        let mut input = io::stdin().lock();
        while let Some(order) = receive(&mut input).transpose()
            && sender.send(order).is_ok()
        {}
    });
    let (mut out, threads) = (io::stdout(), cores.len() as u32);
    send(
        &mut out,
        &Report::Hello {
            version: VERSION.into(),
            threads,
        },
    )?;
    let mut pool = None;
    let result = obey(&orders, &mut out, &mut options, cores, &mut pool);
    // Also when the run has gone, so that the members leave their groups.
    let findings = pool.and_then(WorkerPool::finish);
    result.and_then(|()| send(&mut out, &Report::Findings(findings.map(Box::new))))
}

/// Returns when it is told to finish.
fn obey(
    orders: &mpsc::Receiver<Result<Order>>,
    out: &mut Stdout,
    options: &mut Options,
    cores: &[usize],
    pool: &mut Option<WorkerPool>,
) -> Result<()> {
    let mut is_finishing = false;
    while !is_finishing {
        let result = match orders.recv().ok().context("the run has gone")?? {
            Order::ReadClock => {
                send(out, &Report::Clock(pacing::now()))?;
                continue;
            }
            Order::Prepare {
                plan,
                first_thread,
                bootstrap_servers,
            } => {
                if options.bootstrap_servers.is_empty() {
                    options.bootstrap_servers = bootstrap_servers;
                }
                let end = u64::from(first_thread) + cores.len() as u64;
                ensure!(
                    end <= plan.threads.into(),
                    "the plan has no threads for this agent"
                );
                (plan.workload.validate(plan.threads))
                    .and_then(|()| (plan.workload).validate_load(cores.len() as u32, plan.threads))
                    .and_then(|()| WorkerPool::new(&plan, first_thread, cores, options))
                    .map(|prepared| *pool = Some(prepared))
            }
            Order::Take(step) => {
                let pool = pool.as_mut().context("there is no plan")?;
                let result = pool.take_step(step, |reading| {
                    // The only order that may come now is to finish.
                    is_finishing = !matches!(orders.try_recv(), Err(TryRecvError::Empty));
                    if is_finishing {
                        bail!(Stopped);
                    }
                    send(out, &Report::Progress(reading))
                });
                send(out, &Report::Progress(pool.reading()))?;
                result
            }
            Order::Finish => break,
        };
        send(
            out,
            &Report::Done(result.map_err(|error| format!("{error:#}"))),
        )?;
    }
    Ok(())
}
