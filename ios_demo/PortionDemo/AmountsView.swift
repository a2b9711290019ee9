import PortionKit
import SwiftUI

private let labels = [
    "mass_g": "Weight", "volume_ml": "Volume", "energy_kcal": "Energy", "fat_g": "Fat", "carb_g": "Carbs", "protein_g": "Protein",
]

private func figure(_ value: Float) -> String {
    Double(value).formatted(.number.precision(.fractionLength(0...(value < 10 ? 1 : 0))))
}

extension Amount {
    fileprivate var isMacro: Bool { ["fat_g", "carb_g", "protein_g"].contains(name) }
    fileprivate var title: String { labels[name] ?? name }
    fileprivate var text: String { "\(figure(value)) \(unit)" }
    fileprivate var range: String? { interval.map { "\(figure($0.lowerBound))–\(figure($0.upperBound)) \(unit)" } }
    fileprivate var low: Float { interval?.lowerBound ?? 0 }
    fileprivate var high: Float { interval?.upperBound ?? value }
}

@MainActor
struct AmountsView: View {
    let estimate: Estimate

    var body: some View {
        let macros = estimate.amounts.filter(\.isMacro)
        let most = macros.map(\.high).reduce(1, max)
        if let food = estimate.food {
            Text(verbatim: food).font(.title3.bold()).frame(maxWidth: .infinity, alignment: .leading)
        }
        HStack(spacing: 12) {
            ForEach(estimate.amounts.filter { !$0.isMacro }, id: \.name) { tile($0) }
        }
        if !macros.isEmpty {
            VStack(spacing: 12) {
                ForEach(macros, id: \.name) { bar($0, most: most) }
            }
            .panel()
        }
        if estimate.amounts.first?.interval != nil {
            Text(verbatim: "Ranges are 90% intervals. This is an estimate, not a measurement.")
                .font(.footnote)
                .foregroundStyle(.secondary)
                .multilineTextAlignment(.center)
        }
    }

    private func tile(_ amount: Amount) -> some View {
        VStack(alignment: .leading, spacing: 2) {
            Text(verbatim: amount.title).font(.footnote).foregroundStyle(.secondary)
            Text(verbatim: amount.text).font(.title.weight(.semibold)).lineLimit(1).minimumScaleFactor(0.5)
            if let range = amount.range { Text(verbatim: range).font(.footnote).foregroundStyle(.secondary) }
        }
        .panel()
        .accessibilityElement(children: .combine)
    }

    private func bar(_ amount: Amount, most: Float) -> some View {
        VStack(spacing: 4) {
            HStack(alignment: .firstTextBaseline) {
                Text(verbatim: amount.title)
                Spacer()
                if let range = amount.range { Text(verbatim: range).font(.footnote).foregroundStyle(.secondary) }
                Text(verbatim: amount.text).fontWeight(.semibold)
            }
            GeometryReader { space in
                let scale: CGFloat = (space.size.width - 10) / CGFloat(most)
                let length: CGFloat = scale * CGFloat(amount.high - amount.low)
                ZStack(alignment: .leading) {
                    Capsule().fill(Color.accentColor.opacity(0.15)).frame(height: 6)
                    Capsule().fill(Color.accentColor.opacity(0.45))
                        .frame(width: max(0, length) + 10, height: 6)
                        .offset(x: scale * CGFloat(amount.low))
                    Circle().fill(Color.accentColor).frame(width: 10, height: 10).offset(x: scale * CGFloat(amount.value))
                }
            }
            .frame(height: 10)
        }
        .accessibilityElement(children: .combine)
    }
}
