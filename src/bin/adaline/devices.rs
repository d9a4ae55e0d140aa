//! `adaline devices`: lists the audio devices for `adaline live`.

use adaline::io::live::{Device, Kind, devices};

/// List the audio devices, and which outputs support loopback capture as the reference
#[derive(clap::Args)]
#[command(after_help = "Examples:
  adaline devices
  adaline devices --json")]
pub struct Args {
    /// Print JSON, including the monitor source of each output
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> adaline::Result<()> {
    let devices = devices()?;
    let text = if args.json {
        format!("{:#}\n", serde_json::json!(devices))
    } else {
        format_table(&devices)
    };
    crate::terminal::print(text.trim_end(), &[]);
    Ok(())
}

fn format_table(devices: &[Device]) -> String {
    let listed = devices.iter().filter(|device| device.kind != Kind::Monitor);
    let width = listed
        .map(|device| device.name.chars().count())
        .max()
        .unwrap_or(0);
    let mut text = String::new();
    for (kind, heading) in [
        (Kind::Input, "Inputs (--microphone, --reference)"),
        (Kind::Output, "Outputs (--speaker, --output)"),
    ] {
        let rows = devices
            .iter()
            .filter(|device| device.kind == kind)
            .map(|device| {
                let default = if device.is_default { '*' } else { ' ' };
                let recordable = if device.is_recordable { 'R' } else { ' ' };
                format!(
                    "  {default}{recordable} {:width$}  {}\n",
                    device.name, device.id
                )
            });
        let rows: String = rows.collect();
        text += &format!(
            "{heading}\n{}\n",
            if rows.is_empty() {
                "     none\n"
            } else {
                &rows
            }
        );
    }
    text + "* default device    R supports loopback capture as the reference\n"
}
