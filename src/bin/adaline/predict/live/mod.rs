//! `adaline predict --live`: predicts a microphone signal, and displays the result in the terminal.

mod canvas;
mod screen;

use std::io::{Write, stdout};
use std::time::{Duration, Instant};

use adaline::dsp::Resampler;
use adaline::io::live::Microphone;
use adaline::predict::Predictor;
use adaline::{Error, Result};
use screen::{RATE, Screen};

use super::Args;
use crate::live::terminal::{Interrupt, Panel};
use crate::signals::format_sample_count;
use crate::terminal;

/// The signal is resampled to this multiple of [`RATE`], then decimated without a filter, because the empty stopband of
/// an anti-aliasing filter would inflate the gain too.
const DECIMATION_FACTOR: usize = 3;
const FRAME_INTERVAL: Duration = Duration::from_millis(33);
/// Without a terminal, a line is printed at this interval.
const LINE_INTERVAL: Duration = Duration::from_secs(1);

pub fn run(args: &Args) -> Result<()> {
    if args.rule.needs_signals() {
        return Err(Error::Invalid(
            "with --live, this --rule needs a --step-size".into(),
        ));
    }
    let taps = args.taps.unwrap_or(Predictor::DEFAULT_TAPS);
    let mut predictor = args.create_predictor(&[], taps)?;
    let interrupt = Interrupt::catch()?;
    let mut microphone = Microphone::open(args.microphone.as_deref())?;
    let title = format!(
        "{} ahead · {taps} taps · Ctrl-C ends · {}",
        format_sample_count(args.horizon_samples() as i64),
        microphone.name()
    );
    let mut screen = Screen::new(title, args.horizon_samples());
    let mut panel = Panel::new();
    let mut resampler = Resampler::new(microphone.rate(), DECIMATION_FACTOR as u32 * RATE);
    let mut is_kept = (0..DECIMATION_FACTOR).cycle().map(|phase| phase == 0);
    let mut capture = vec![0.0; microphone.rate() as usize / 100];
    let mut signal = Vec::new();
    let mut prediction = Vec::new();
    let mut next_update = Instant::now();
    while !interrupt.is_requested() {
        let count = microphone.read(&mut capture)?;
        signal.clear();
        resampler.process(&capture[..count], |chunk| {
            signal.extend(chunk.iter().filter(|_| is_kept.next() == Some(true)))
        });
        prediction.resize(signal.len(), 0.0);
        predictor.process(&signal, &mut prediction)?;
        screen.append_samples(&signal, &prediction);
        if Instant::now() < next_update {
            continue;
        }
        next_update = (next_update
            + if panel.is_some() {
                FRAME_INTERVAL
            } else {
                LINE_INTERVAL
            })
        .max(Instant::now());
        match &mut panel {
            Some(panel) => {
                panel.draw(&screen.render_frame(panel.size(), predictor.taps().as_slice()))
            }
            None => {
                if let Err(error) = writeln!(stdout(), "{:.1} dB", screen.recent_gain_db()) {
                    return terminal::check_stdout_write(Err(error));
                }
            }
        }
    }
    drop(panel);
    terminal::print(
        &format!("Prediction gain: {:.2} dB", screen.overall_gain_db()),
        &[],
    );
    Ok(())
}
