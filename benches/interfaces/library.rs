//! The library's part of `interfaces.py`, which passes a feature name and an input directory. Prints CPU seconds.

use std::hint::black_box;
use std::path::Path;

use adaline::adapt::{Method, Rule};
use adaline::beamform::{Aim, Array, Beamformer};
use adaline::echo::recording::{self, Options, Samples};
use adaline::io::audio;
use adaline::io::table::{Schema, SchemaOptions, Table};
use adaline::network::Model;
use adaline::predict::{self, Predictor};
use adaline::reproduce::{self, SavedFilter};
use adaline::train::{Backprop, LeastSquares, RuleTwo};
use adaline::weights::file::WeightFile;
use adaline::{Error, Result};
use cpu_time::ProcessTime;

fn print_cpu_time<T>(work: impl FnOnce() -> Result<T>) -> Result<()> {
    let start = ProcessTime::now();
    black_box(work()?);
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}

fn measure_audio_feature(feature: &str, directory: &Path) -> Result<()> {
    let read = |name: &str| audio::read(directory.join(name).with_extension("wav"));
    let microphone = read("mic")?;
    let speaker = read("speaker")?.samples;
    let wet = read("wet")?.samples;
    let rate = microphone.format.rate;
    let options = Options::default();
    let mut output = speaker.clone();
    let [capture, render] =
        [&microphone.samples, &speaker].map(|samples| Samples::mono(samples, rate));
    let mut adapt = |method: Method, taps| {
        print_cpu_time(|| method.build(taps)?.process(&speaker, &wet, &mut output))
    };
    match feature {
        "cancel --streaming" => {
            print_cpu_time(|| recording::cancel_streaming(capture, render, &options))
        }
        "cancel" => print_cpu_time(|| recording::cancel(capture, render, &options)),
        "crosstalk" => print_cpu_time(|| {
            recording::remove_crosstalk(&capture, &render, options.max_offset_s, &mut |_| Ok(()))?;
            recording::remove_crosstalk(&render, &capture, options.max_offset_s, &mut |_| Ok(()))
        }),
        "nlms, 256 taps" => adapt(Method::Sample(Rule::default()), 256),
        "block, 4096 taps" => adapt(Method::Block { step_size: None }, 4096),
        "predict" => print_cpu_time(|| Predictor::new(1)?.process(capture.samples, &mut output)),
        "predict --residual" => print_cpu_time(|| predict::remove_tones(capture.samples, rate)),
        "predict --continue" => print_cpu_time(|| {
            Ok(predict::continue_signal(
                capture.samples,
                rate as usize / 16,
                2 * rate as usize,
            ))
        }),
        "reproduce" => {
            print_cpu_time(|| reproduce::learn(&speaker, &wet, reproduce::Options::default()))
        }
        "apply a filter" => {
            let filter = SavedFilter::from_file(&WeightFile::load(directory.join("room.filter"))?)?;
            print_cpu_time(|| Ok(filter.channels[0].apply(&speaker, speaker.len())))
        }
        "beamform" => {
            let array = read("array")?.samples;
            print_cpu_time(|| {
                Beamformer::new(Array::line(4, 0.04)?, rate, Aim::Find)?
                    .process(&array, &mut output)
            })
        }
        _ => Err(Error::Invalid(format!("no feature is called {feature}"))),
    }
}

fn measure_table_feature(feature: &str, directory: &Path) -> Result<()> {
    let (_, examples, _) = Schema::infer(
        &Table::read(directory.join("rows.csv"))?,
        &SchemaOptions::default(),
    )?;
    match feature {
        "train adaline" => print_cpu_time(|| LeastSquares::default().train(&examples, |_| {})),
        "train backprop" => print_cpu_time(|| Backprop::default().train(&examples, |_| {})),
        "train madaline" => print_cpu_time(|| RuleTwo::default().train(&examples, |_| {})),
        _ => {
            let model = Model::from_file(&WeightFile::load(directory.join("backprop.model"))?)?;
            print_cpu_time(|| model.compute_outputs(examples.inputs()))
        }
    }
}

fn main() -> Result<()> {
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [feature, directory] if feature.starts_with("train") || feature == "apply a model" => {
            measure_table_feature(feature, directory.as_ref())
        }
        [feature, directory] => measure_audio_feature(feature, directory.as_ref()),
        _ => {
            println!("benches/interfaces/interfaces.py runs this");
            Ok(())
        }
    }
}
